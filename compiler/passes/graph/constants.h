// Which values of a method can be computed before the first call.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// A result may outgrow its operands up to this many elements: 1 MB of float32 in the weights file.
constexpr std::int64_t kMaxGrownElements = 256 * 1024;

struct Constant {
  /// Set for what costs nothing at run time and would only fill the weights file: a factory's
  /// result, a sum or comparison of positions, an expansion, or a view of these.
  bool is_free = false;
  /// How many elements must be stored to have it.
  std::int64_t stored_elements = 0;
  /// If not zero, it is free as the wide form of a stored tensor whose elements have this many
  /// bytes. Kernels read that tensor itself.
  std::int64_t narrow_size = 0;
};

using Constants = std::unordered_map<const Value*, Constant>;

/// The stored tensors that are not state, and whatever is worth deriving from them and from
/// literals ahead of time. The method must be pure.
Constants find_constants(const Model& model, const Method& method);

/// Whether the node's results are among `constants`.
bool is_constant(const Node& node, const Constants& constants);

}  // namespace ingot::compiler
