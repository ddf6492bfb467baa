// Moves a choice of rows ahead of the products and other operators that take each row by itself.
#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/graph_passes.h"

namespace ingot::compiler {
namespace {

/// A node that keeps `count` of the `extent` rows of a tensor that is seen as [outer, extent, ...].
/// That means the same for every shape with the elements in the same order.
struct Pick {
  const Node* node;
  Sym outer, extent, count;

  /// The dimension that has the rows, with or without some of `outer`.
  std::optional<int> dim_in(const Shape& shape) const {
    Sym before = 1;
    for (int dim = 0; dim < std::ssize(shape) && divide_exactly(outer, before); ++dim) {
      before *= shape[dim];
      if (before == outer * extent) return dim;
    }
    return std::nullopt;
  }

  TensorType narrowed(TensorType type) const {
    Sym& size = type.shape[*dim_in(type.shape)];
    size = *divide_exactly(size, extent) * count;
    return type;
  }

  bool fits(const Shape& shape) const {
    const std::optional<int> dim = dim_in(shape);
    return dim && divide_exactly(shape[*dim], extent);
  }
};

bool is_positions(const Value* index) {
  return index != nullptr && index->type.shape.size() == 1 && index->type.dtype == DType::kInt64;
}

std::optional<Pick> match_pick(const Node& node, const SymbolSet& input_symbols) {
  if (!has_trait(node, kPicks)) return std::nullopt;
  const Shape& shape = first_operand(node)->type.shape;
  auto dim =
      static_cast<int>(positive_dim(std::llround(number_argument(node, "dim").value_or(0)), shape));
  if (is_aten(node, {"index"})) {
    const std::vector<Value*> indices = tensors_argument(node, "indices");
    const auto given = std::ranges::find_if(indices, is_positions);
    if (given == indices.end() || std::ranges::count(indices, nullptr) + 1 != std::ssize(indices))
      return std::nullopt;
    dim = static_cast<int>(given - indices.begin());
  }
  if (dim < 0 || dim + 1 >= std::ssize(shape)) return std::nullopt;
  const Pick pick{&node, element_count(shape.first(dim)), shape[dim],
                  is_aten(node, {"select"}) ? Sym(1) : node.results[0]->type.shape[dim]};
  const bool saves = pick.count.hint() < pick.extent.hint() && element_count(shape) != 0;
  return saves && std::ranges::includes(input_symbols, pick.count.symbols(), std::less{})
             ? std::optional(pick)
             : std::nullopt;
}

bool is_product(const Node& node) { return has_trait(node, kMultipliesRows); }

/// Whether the node mixes elements of its first operand only along dimensions after `dim`.
bool works_within_rows(const Node& node, int dim) {
  const Shape& shape = node.results[0]->type.shape;
  const auto list = [&](std::string_view name) {
    const auto* values = std::get_if<std::vector<Expr>>(node.find(name));
    return values != nullptr ? *values : std::vector<Expr>();
  };
  if (!has_trait(node, kWorksAlongDims)) return false;
  if (node.find("normalized_shape") != nullptr)
    return dim + list("normalized_shape").size() < shape.size();
  if (scalar_argument(node, "dim"))
    return positive_dim(std::llround(number_argument(node, "dim").value_or(0)), shape) > dim;
  if (number_argument(node, "keepdim") != 1) return false;
  const std::vector<Expr> dims = list("dim");
  return !dims.empty() && std::ranges::all_of(dims, [&](Expr each) {
    return positive_dim(integer_value(each).value_or(0), shape) > dim;
  });
}

/// The arguments whose rows make those of the result. Empty if other rows play a part.
std::vector<std::string> row_arguments(const Node& node, const Pick& pick) {
  const Shape& shape = node.results[0]->type.shape;
  if (!pick.fits(shape) || node.arguments.empty()) return {};
  const int dim = *pick.dim_in(shape), from_end = static_cast<int>(shape.size()) - dim;
  if (is_reshape(node) || works_within_rows(node, dim)) {
    if (!pick.fits(first_operand(node)->type.shape)) return {};
    return {node.arguments[0].name};
  }
  if (!has_trait(node, kPointwise) && !(is_product(node) && from_end > 1)) return {};
  const std::string& left = node.arguments[is_aten(node, {"addmm"}) ? 1 : 0].name;
  std::vector<std::string> names;
  for (const auto& [name, argument] : node.arguments) {
    const Value* operand = tensor_argument(node, name);
    if (operand == nullptr) continue;
    const Shape& own = operand->type.shape;
    if (is_product(node) && name != left) {
      const bool is_bias = name == "bias" || name == "self";
      if (own.size() != (is_bias ? 1U : 2U)) return {};
    } else if (own.size() == shape.size() && own.first(dim + 1) == shape.first(dim + 1)) {
      names.push_back(name);
    } else if (is_product(node) || (std::ssize(own) >= from_end && own.end()[-from_end] != 1)) {
      return {};
    }
  }
  return names;
}

/// The nodes that compute only for the pick, by their positions, with their `row_arguments`.
using Chain = std::map<std::size_t, std::vector<std::string>>;

class Mover {
 public:
  Mover(GraphStore& store, Method& method)
      : store_(store), method_(method), nodes_(method.graph.nodes), users_(users_in(method)) {
    for (std::size_t position = 0; position < nodes_.size(); ++position)
      positions_[nodes_[position]] = position;
  }

  void run() {
    SymbolSet symbols = method_.signature.symbols;
    std::ranges::sort(symbols, std::less{});
    std::vector<Node*>& nodes = method_.graph.nodes;
    nodes.clear();
    for (Node* node : nodes_) {
      const std::optional<Pick> pick = match_pick(*node, symbols);
      const Chain chain = pick ? chain_of(*pick) : Chain();
      const auto multiplies = [&](const auto& link) { return is_product(*nodes_[link.first]); };
      if (std::ranges::any_of(chain, multiplies)) {
        emit(*pick, chain);
      } else {
        nodes.push_back(node);
      }
    }
  }

 private:
  Chain chain_of(const Pick& pick) const {
    Chain chain;
    // By the position of its producer, how many uses of a value need only the picked rows.
    std::map<std::size_t, std::size_t, std::greater<>> narrow_uses;
    const auto note = [&](const Value* value) {
      const auto found = positions_.find(value->producer);
      if (found != positions_.end() && value == value->producer->results[0])
        ++narrow_uses[found->second];
    };
    note(first_operand(*pick.node));
    // Operands come earlier, so the loop reaches the entries that it adds.
    for (const auto& [position, count] : narrow_uses) {
      const Node& node = *nodes_[position];
      const auto is_used = [&](const Value* result) { return result && users_.contains(result); };
      if (users_.at(node.results[0]).size() != count ||
          std::ranges::count_if(node.results, is_used) != 1)
        continue;
      const std::vector<std::string> names = row_arguments(node, pick);
      for (const std::string& name : names) note(tensor_argument(node, name));
      if (!names.empty()) chain[position] = names;
    }
    return chain;
  }

  /// Applies the pick to a value that is computed in full.
  static Value* pick_from(GraphBuilder& builder, const Pick& pick, Value* value) {
    const Shape& shape = value->type.shape;
    const Sym rest = element_count(shape.without_first(*pick.dim_in(shape) + 1));
    Node node = *pick.node;
    node.arguments[0].value = builder.reshape(value, {pick.outer, pick.extent, rest});
    if (is_aten(node, {"index"})) {
      const std::vector<Value*> indices = tensors_argument(node, "indices");
      set_argument(node, "indices",
                   std::vector<Value*>{nullptr, *std::ranges::find_if(indices, is_positions)});
    } else {
      set_argument(node, "dim", integer(1));
    }
    const Shape picked =
        is_aten(node, {"select"}) ? Shape{pick.outer, rest} : Shape{pick.outer, pick.count, rest};
    return builder.reshape(
        builder.call(node.op, value->name, {value->type.dtype, picked}, node.arguments),
        pick.narrowed(value->type).shape);
  }

  /// Computes the pick's result anew. The nodes of the chain are then dead.
  void emit(const Pick& pick, const Chain& chain) {
    GraphBuilder builder{store_, method_.graph.nodes, pick.node->origin};
    std::unordered_map<const Value*, Value*> narrowed;
    for (const auto& [position, names] : chain) {
      Node node = *nodes_[position];
      for (const std::string& name : names) {
        Value* operand = tensor_argument(node, name);
        if (!narrowed.contains(operand)) narrowed[operand] = pick_from(builder, pick, operand);
        set_argument(node, name, narrowed.at(operand));
      }
      if (is_reshape(*nodes_[position])) {
        narrowed[node.results[0]] =
            builder.reshape(first_operand(node), pick.narrowed(node.results[0]->type).shape);
        continue;
      }
      for (Value*& result : node.results) {
        if (result == nullptr) continue;
        Value* smaller = store_.make_value(result->name, pick.narrowed(result->type));
        narrowed[std::exchange(result, smaller)] = smaller;
      }
      builder.nodes.push_back(store_.make_node(node.op, node.arguments, node.results, node.origin));
    }
    Value* result = pick.node->results[0];
    builder.define(result, "aten.reshape.default",
                   {{"self", narrowed.at(first_operand(*pick.node))},
                    {"shape", integers(result->type.shape)}});
  }

  GraphStore& store_;
  Method& method_;
  std::vector<Node*> nodes_;
  Users users_;
  std::unordered_map<const Node*, std::size_t> positions_;
};

}  // namespace

void pick_rows_early(Model& model) {
  for (Method& method : model.methods) {
    Mover(model.store, method).run();
    remove_dead_code(method);
  }
}

}  // namespace ingot::compiler
