// Answers questions about nodes from their arguments and schemas.
#include "compiler/operators/node_queries.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/aten/quantization.h"
#include "compiler/aten/schema.h"
#include "compiler/ir/error.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {
namespace {

template <typename T>
T argument_or_empty(const Argument* argument) {
  const T* value = std::get_if<T>(argument);
  return value != nullptr ? *value : T{};
}

/// Whether a size that the node kept at export could be 1 in some call, which then has to fail.
bool may_squeeze_more(const Node& node) {
  const Shape& shape = first_operand(node)->type.shape;
  const std::vector<Expr> dims = scalars_of(node);
  const auto may_become_one = [](Sym size) { return !size.constant() && !known_lt(1, size); };
  if (node.find("dim") == nullptr || shape.empty())
    return std::ranges::any_of(shape, may_become_one);
  return std::ranges::any_of(dims, [&](Expr dim) {
    const std::int64_t position =
        positive_dim(integer_value(dim).value_or(std::ssize(shape)), shape);
    return position < 0 || position >= std::ssize(shape) || may_become_one(shape[position]);
  });
}

void add_users(const Graph& graph, Users& users) {
  for (Node* node : graph.nodes) {
    for (const Value* operand : operands_of(*node)) users[operand].push_back(node);
    for (const Graph* region : regions_of(*node)) add_users(*region, users);
  }
  for (const Value* output : graph.outputs) users[output].push_back(nullptr);
}

}  // namespace

std::string_view aten_name(std::string_view op) {
  constexpr std::string_view kPrefix = "aten.";
  if (!op.starts_with(kPrefix)) return {};
  op.remove_prefix(kPrefix.size());
  return op.substr(0, op.find('.'));
}

bool is_aten(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, aten_name(node.op)) != names.end();
}

Value* tensor_argument(const Node& node, std::string_view name) {
  return argument_or_empty<Value*>(node.find(name));
}

std::vector<Value*> tensors_argument(const Node& node, std::string_view name) {
  return argument_or_empty<std::vector<Value*>>(node.find(name));
}

Expr scalar_argument(const Node& node, std::string_view name) {
  return argument_or_empty<Expr>(node.find(name));
}

std::optional<double> number_argument(const Node& node, std::string_view name) {
  const Expr scalar = scalar_argument(node, name);
  return scalar ? real_value(scalar) : std::nullopt;
}

Value* first_operand(const Node& node) {
  return node.arguments.empty() ? nullptr : argument_or_empty<Value*>(&node.arguments[0].value);
}

void set_argument(Node& node, std::string_view name, Argument value) {
  const auto found = std::ranges::find(node.arguments, name, &NamedArgument::name);
  invariant(found != node.arguments.end(), "no such argument");
  found->value = std::move(value);
}

std::vector<Expr> scalars_of(const Node& node) {
  std::vector<Expr> scalars;
  for (const auto& [name, value] : node.arguments) {
    if (const auto* scalar = std::get_if<Expr>(&value)) scalars.push_back(*scalar);
    if (const auto* list = std::get_if<std::vector<Expr>>(&value)) {
      scalars.insert(scalars.end(), list->begin(), list->end());
    }
  }
  return scalars;
}

void refuse_at(const Origin& origin, std::string_view what) {
  throw UserError(fmt::format("{}: {}", to_string(origin), what));
}

bool is_view(const Node& node) {
  const Value* source = first_operand(node);
  if (source == nullptr || aten_name(node.op).empty() || node.results.empty()) return false;
  if (node.results[0] == nullptr || node.results[0]->type.dtype != source->type.dtype) return false;
  return has_trait(node, kView);
}

bool is_reshape(const Node& node) {
  if (!is_view(node)) return false;
  const Shape& shape = first_operand(node)->type.shape;
  if (is_aten(node, {"permute"})) {
    std::vector<std::int64_t> order;
    for (const Expr dim : scalars_of(node)) order.push_back(integer_value(dim).value());
    return keeps_order(order, shape);
  }
  if (is_aten(node, {"squeeze"})) return !may_squeeze_more(node);
  return has_trait(node, kReshapes) &&
         element_count(shape) == element_count(node.results[0]->type.shape);
}

bool keeps_order(const std::vector<std::int64_t>& order, const Shape& shape) {
  std::vector<std::int64_t> moved;
  for (const std::int64_t dim : order) {
    if (shape.at(positive_dim(dim, shape)) != 1) moved.push_back(positive_dim(dim, shape));
  }
  return std::ranges::is_sorted(moved);
}

bool is_dequantization(const Node& node) {
  return node.op.starts_with("quantized_decomposed.dequantize_");
}

bool has_effect(const Node& node) {
  if (node.op.starts_with("ingot.")) return false;
  const Schema* schema = find_schema(node.op);
  return schema == nullptr || schema->returns.empty();
}

bool is_deterministic(const Node& node) {
  if (node.op == "ingot.unpack_int4") return true;
  const Schema* schema = find_schema(node.op);
  if (is_quantization_operator(node.op)) return schema != nullptr;
  // Only ATen can be trusted to tag its random operators.
  return schema != nullptr && !aten_name(node.op).empty() && !schema->returns.empty() &&
         !has_trait(node, kRandom);
}

Users users_in(const Method& method) {
  Users users;
  add_users(method.graph, users);
  for (const Mutation& mutation : method.mutations) users[mutation.final_value].push_back(nullptr);
  return users;
}

}  // namespace ingot::compiler
