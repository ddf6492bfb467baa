// Which results share memory with an operand in eager PyTorch, judged from the recorded layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/aten/schema.h"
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

/// For a node that copied its first operand at export: when it gives a view of it instead, as
/// `reshape` does once a size is 1. False for any other node.
Expr when_copy_is_view(const Node& node);

/// The operand that the schema says a result may alias, or null.
Value* annotated_source(const Node& node, std::size_t result);

/// What the graph and its regions write to, with repeats. Each is followed back through the aliases
/// that the graph itself makes.
std::vector<Value*> written_tensors(const Graph& graph);

/// Export records that `rrelu` keeps its operand's layout, but eager's result is row-major. Gives a
/// node whose effect would depend on the difference, or null.
const Node* find_reliance_on_false_layout(const Graph& graph);

/// Whether the node changes what a tensor is rather than its elements, as `unsqueeze_` does.
bool is_in_place_view(const Node& node, const Schema& schema);

/// Whether the node is a dropout that drops nothing.
bool is_idle_dropout(const Node& node);

/// The value's dimensions from the largest stride to the smallest. Empty if its elements leave gaps
/// in the storage or overlap.
std::optional<std::vector<std::int64_t>> storage_order(const Value& value);

}  // namespace ingot::compiler
