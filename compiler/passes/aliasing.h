// Which results share memory with an operand in eager PyTorch, judged from the recorded layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

struct Alias {
  enum class Kind : std::uint8_t {
    kSame,     ///< The very same elements, in the same shape.
    kView,     ///< What the operator picks from its first operand.
    kStrided,  ///< Best described by its strides and offset into the storage.
  };
  Kind kind;
  Value* source;
};

/// The node's operands must still be the ones that were recorded.
std::optional<Alias> alias_of(const Node& node, std::size_t result);

/// Whether the node is a dropout that drops nothing.
bool is_idle_dropout(const Node& node);

/// The value's dimensions from the largest stride to the smallest. Empty if its elements leave gaps
/// in the storage or overlap.
std::optional<std::vector<std::int64_t>> storage_order(const Value& value);

}  // namespace ingot::compiler
