// What the graph passes ask of a node.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/operators/traits.h"

namespace ingot::compiler {

/// "add" for "aten.add.Tensor". Empty for an operator of any other namespace.
std::string_view aten_name(std::string_view op);
/// Whether the node is any overload of one of these ATen operators. It is for code that reads their
/// arguments: what operators have in common is a trait.
bool is_aten(const Node& node, std::initializer_list<std::string_view> names);

/// Null, or empty, if the argument is missing, None or of another kind.
Value* tensor_argument(const Node& node, std::string_view name);
std::vector<Value*> tensors_argument(const Node& node, std::string_view name);
Expr scalar_argument(const Node& node, std::string_view name);
std::optional<double> number_argument(const Node& node, std::string_view name);
/// Null unless the node's first argument is a tensor.
Value* first_operand(const Node& node);
void set_argument(Node& node, std::string_view name, Argument value);
/// The scalars among a node's own arguments.
std::vector<Expr> scalars_of(const Node& node);

/// `dim`, which may count from the end, counted from the start.
inline std::int64_t positive_dim(std::int64_t dim, const Shape& shape) {
  return dim < 0 ? dim + std::ssize(shape) : dim;
}
/// Throws a UserError that says where in the user's program the cause lies.
[[noreturn]] void refuse_at(const Origin& origin, std::string_view what);

/// Whether each result only picks or rearranges elements of the first operand.
bool is_view(const Node& node);
/// Whether the result has the elements of the first operand in the same row-major order, and the
/// node checks nothing that a `reshape` would not.
bool is_reshape(const Node& node);
/// Whether a permutation moves only dimensions of size 1, so that no element changes its place.
bool keeps_order(const std::vector<std::int64_t>& order, const Shape& shape);
/// Whether it is any of the `dequantize` operators.
bool is_dequantization(const Node& node);
/// Whether the node must run even if nothing uses its results. Its regions are not considered.
bool has_effect(const Node& node);
/// Whether it is an operator without effects whose results depend on its arguments alone.
bool is_deterministic(const Node& node);

/// The nodes that take each value as an operand, with repeats; null stands for being an output.
using Users = std::unordered_map<const Value*, std::vector<Node*>>;
struct Method;
Users users_in(const Method& method);

}  // namespace ingot::compiler
