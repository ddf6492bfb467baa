// Finds attention that is written out as a product, a softmax and a product.
#include <algorithm>
#include <limits>
#include <unordered_set>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/batched_product.h"
#include "compiler/passes/graph/constants.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/graph_passes.h"

namespace ingot::compiler {
namespace {

bool is_in_order(const Matrices& matrices) {
  return keeps_order(matrices.order, matrices.value->type.shape);
}

bool is_single_or_half(const Value& value) {
  return compute_type(value.type.dtype) == DType::kFloat32;
}

bool is_cast(const Node& node) {
  return has_trait(node, kCasts) && is_single_or_half(*node.results[0]);
}

/// Whether each element of the result follows from the same element of `scores`, by a function
/// whose value at zero shows if a key is hidden: see masked_attention.
bool maps_scores(const Node& node, const Value& scores) {
  if (!is_single_or_half(scores)) return false;
  if (is_reshape(node) || is_cast(node)) return first_operand(node) == &scores;
  const Value& result = *node.results[0];
  if (!is_single_or_half(result) || result.type.shape != scores.type.shape) return false;
  if (is_aten(node, {"div", "true_divide"}))
    return first_operand(node) == &scores && node.find("rounding_mode") == nullptr;
  return has_trait(node, kMapsScores);
}

bool is_over_last_dim(const Node& node) {
  const auto last = static_cast<double>(std::ssize(first_operand(node)->type.shape) - 1);
  return last >= 0 && (number_argument(node, "dim") == -1 || number_argument(node, "dim") == last);
}

/// The first operand of the operator that made `value`, if it is one of `names`.
Value* operand_of(const Value* value, std::initializer_list<std::string_view> names) {
  const bool matches = value && value->producer && is_aten(*value->producer, names);
  return matches ? first_operand(*value->producer) : nullptr;
}

/// Whether the node is where(all(scores == -inf), 0, weights), as _safe_softmax decomposes.
bool zeroes_hidden_rows(const Node& node, const Value* scores, const Value* weights) {
  if (!is_aten(node, {"where"}) || tensor_argument(node, "other") != weights) return false;
  const Value* zeros = tensor_argument(node, "self");
  const Value* is_seen = operand_of(tensor_argument(node, "condition"), {"logical_not"});
  const Value* is_hidden = operand_of(operand_of(is_seen, {"any"}), {"logical_not"});
  return operand_of(is_hidden, {"eq"}) == scores && zeros && zeros->producer &&
         zeros->type == weights->type && is_aten(*zeros->producer, {"full"}) &&
         number_argument(*zeros->producer, "fill_value") == 0 &&
         is_over_last_dim(*is_seen->producer) &&
         number_argument(*is_seen->producer, "keepdim") == 1 &&
         number_argument(*is_hidden->producer, "other") == -std::numeric_limits<double>::infinity();
}

struct Match {
  Node* first = nullptr;
  BatchedProduct scores;
  std::vector<Node*> maps;  ///< What lies between the first product and the softmax.
  Node* softmax = nullptr;
  bool is_safe = false;
  Node* second = nullptr;
  BatchedProduct output;
};

class Matcher {
 public:
  Matcher(const Graph& graph, const Users& users)
      : users_(users), nodes_(graph.nodes.begin(), graph.nodes.end()) {}

  std::optional<Match> match_from(Node& first) const {
    const std::optional<BatchedProduct> product = match_product(first);
    if (!product) return std::nullopt;
    Match match{&first, is_in_order(product->result) ? *product : transposed(*product)};
    if (!is_in_order(match.scores.result) || !find_softmax(match)) return std::nullopt;
    const Value* weights = final_weights(match);
    match.second = weights ? sole_user(weights) : nullptr;
    if (!match.second || is_aten(*match.second, {"baddbmm"})) return std::nullopt;
    const std::optional<BatchedProduct> output = match_product(*match.second);
    if (!output) return std::nullopt;
    match.output = output->left.value == weights ? *output : transposed(*output);
    return fits_together(match) ? std::optional(match) : std::nullopt;
  }

 private:
  const std::vector<Node*>& users_of(const Value* value) const {
    static const std::vector<Node*> none;
    return users_.contains(value) ? users_.at(value) : none;
  }

  bool is_plain(const Node* node) const {
    return nodes_.contains(node) && node->results.size() == 1 && node->results[0] != nullptr;
  }

  Node* sole_user(const Value* value) const {
    const std::vector<Node*>& users = users_of(value);
    return users.size() == 1 && is_plain(users[0]) ? users[0] : nullptr;
  }

  bool find_softmax(Match& match) const {
    const Value* scores = match.first->results[0];
    for (Node* node = nullptr; (node = sole_user(scores)) && maps_scores(*node, *scores);) {
      match.maps.push_back(node);
      scores = node->results[0];
    }
    for (Node* user : users_of(scores)) {
      if (is_plain(user) && has_trait(*user, kSoftmax)) match.softmax = user;
    }
    if (!match.softmax || !is_over_last_dim(*match.softmax)) return false;
    const DType dtype = match.softmax->results[0]->type.dtype;
    return dtype == scores->type.dtype || dtype == DType::kFloat32;
  }

  /// What the softmax becomes on its way to the second product. Null if the scores are needed too.
  const Value* final_weights(Match& match) const {
    const Value* scores = first_operand(*match.softmax);
    const Value* weights = match.softmax->results[0];
    const Node* next = sole_user(weights);
    const bool is_guarded = next && zeroes_hidden_rows(*next, scores, weights);
    if (users_of(scores).size() != (is_guarded ? 2 : 1)) return nullptr;
    match.is_safe = is_guarded || is_aten(*match.softmax, {"_safe_softmax"});
    if (is_guarded) weights = next->results[0];
    while ((next = sole_user(weights)) && (is_reshape(*next) || is_cast(*next))) {
      // Rounding the weights to the values' own type is the only cast that may be left out.
      const DType dtype = next->results[0]->type.dtype;
      if (dtype != DType::kFloat32 && dtype != match.scores.left.value->type.dtype) return nullptr;
      weights = next->results[0];
    }
    return weights;
  }

  static bool fits_together(const Match& match) {
    const Shape scores = match.scores.result.shape(), weights = match.output.left.shape();
    const Shape output = match.output.result.shape();
    const Value& query = *match.scores.left.value;
    const auto has_query_type = [&](const Matrices& matrices) {
      return matrices.value->type.dtype == query.type.dtype;
    };
    return is_single_or_half(query) && has_query_type(match.scores.right) &&
           has_query_type(match.output.right) && is_in_order(match.output.left) &&
           first_operand(*match.softmax)->type.shape.back() == scores.back() &&
           scores.last(2) == weights.last(2) &&
           element_count(scores.without_last(2)) == element_count(output.without_last(2));
  }

  const Users& users_;
  std::unordered_set<const Node*> nodes_;
};

/// What the node multiplies its first operand by, if that is all it does.
Expr factor_of(const Node& node) {
  const Expr other = scalar_argument(node, "other");
  if (!other || !is_aten(node, {"div", "mul", "true_divide"})) return {};
  const Expr number = cast(DType::kFloat64, other);
  return is_aten(node, {"mul"}) ? number : 1.0 / number;
}

/// The region from the scaled product to the operand of the softmax. Leading factors go to `scale`.
Graph* make_region(GraphStore& store, const Match& match, Expr& scale) {
  Graph* region = store.make_graph();
  GraphBuilder builder{store, region->nodes, match.first->origin};
  const Value& product = *match.first->results[0];
  Value* scores = region->inputs.emplace_back(store.make_value(product.name, product.type));
  bool is_leading = true;
  if (is_aten(*match.first, {"baddbmm"})) {
    scale = cast(DType::kFloat64, scalar_argument(*match.first, "alpha"));
    is_leading = number_argument(*match.first, "beta") == 0;
  }
  if (!is_leading) {
    scores = builder.call("aten.add.Tensor", product.name, product.type,
                          {{"self", scores},
                           {"other", first_operand(*match.first)},
                           {"alpha", scalar_argument(*match.first, "beta")}});
  }
  const Value* replaced = &product;
  for (const Node* map : match.maps) {
    const Value& result = *map->results[0];
    if (const Expr factor = factor_of(*map); factor && is_leading) {
      scale = scale * factor;
    } else {
      is_leading &= is_reshape(*map);
      Value* copy = store.make_value(result.name, result.type);
      region->nodes.push_back(store.make_node(map->op, map->arguments, {copy}, map->origin));
      for_each_operand(*region->nodes.back(), [&](Value*& operand) {
        if (operand == replaced) operand = scores;
      });
      scores = copy;
    }
    replaced = &result;
  }
  region->outputs = {scores};
  return region;
}

/// The batch dimensions as the softmax has them, since bmm's single one would hide the heads.
Shape batch_of(const Match& match) {
  Shape shape = match.scores.result.shape();
  const Shape& normalized = first_operand(*match.softmax)->type.shape;
  if (normalized.size() > shape.size() && normalized.last(2)[0] == shape.last(2)[0])
    shape = normalized;
  return shape.without_last(2);
}

Shape with_batch(Shape batch, const Shape& matrices) {
  for (const Sym size : matrices.last(2)) batch.push_back(size);
  return batch;
}

/// Defines the result of the second product.
void emit_attention(GraphBuilder& builder, const Match& match) {
  const Shape batch = batch_of(match);
  const auto operand = [&](const Matrices& matrices, const Matrices& result) {
    const Shape shape = matrices.shape(), whole = result.shape();
    Value* expanded = builder.expand(builder.permute(matrices.value, matrices.order),
                                     with_batch(whole.without_last(2), shape));
    return builder.reshape(expanded, with_batch(batch, shape));
  };
  Expr scale = constant(DType::kFloat64, 1);
  Graph* region = make_region(builder.store, match, scale);
  const Matrices& result = match.output.result;
  Value* output = builder.store.make_value(
      result.value->name, {result.value->type.dtype, with_batch(batch, result.shape())});
  std::vector<NamedArgument> arguments = {
      {"query", operand(match.scores.left, match.scores.result)},
      {"transposed_key", operand(match.scores.right, match.scores.result)},
      {"value", operand(match.output.right, result)},
      {"scale", scale},
      {"scores", region},
      {"is_safe", boolean(match.is_safe)}};
  builder.nodes.push_back(
      builder.store.make_node("ingot.attention", std::move(arguments), {output}, builder.origin));
  Shape inverse(result.order.size());
  for (int dim = 0; dim < std::ssize(inverse); ++dim) inverse[result.order[dim]] = dim;
  builder.define(result.value, "aten.permute.default",
                 {{"self", builder.reshape(output, result.shape())}, {"dims", integers(inverse)}});
}

void fuse_in(GraphStore& store, Graph& graph, const Constants& constants, const Users& users) {
  const Matcher matcher(graph, users);
  std::unordered_map<const Node*, Match> by_second_product;
  for (Node* node : std::exchange(graph.nodes, {})) {
    for (Graph* region : regions_of(*node)) fuse_in(store, *region, constants, users);
    if (const auto found = by_second_product.find(node); found != by_second_product.end()) {
      GraphBuilder builder{store, graph.nodes, found->second.softmax->origin};
      emit_attention(builder, found->second);
      continue;
    }
    graph.nodes.push_back(node);
    // Constant scores are better computed ahead of time.
    if (is_constant(*node, constants)) continue;
    if (const std::optional<Match> match = matcher.match_from(*node))
      by_second_product.emplace(match->second, *match);
  }
}

}  // namespace

void fuse_attention(Model& model) {
  for (Method& method : model.methods) {
    fuse_in(model.store, method.graph, find_constants(model, method), users_in(method));
    remove_dead_code(method);
  }
}

}  // namespace ingot::compiler
