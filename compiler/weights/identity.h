// Hashes that tell models, their weights and their states apart. Released files hold them, so what
// they give for an archive must never change.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "compiler/ir/model.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// 64-bit FNV-1a.
std::uint64_t hash_of(std::string_view text);

/// Of a model as it was read: its operators, sizes and literals, and the names of its stored
/// tensors. Their values do not count, nor do Python's lines or the sample inputs.
std::uint64_t graph_hash(const Model& model);

/// Of the model, and of where each tensor lies in its state.
std::uint64_t state_identity(const Plan& plan);

/// Hashes of how the values of a weights graph follow from the stored tensors.
class Recipes {
 public:
  std::uint64_t of(const Value& value);

 private:
  std::unordered_map<const Value*, std::uint64_t> known_;
};

}  // namespace ingot::compiler
