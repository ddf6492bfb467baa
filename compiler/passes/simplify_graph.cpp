// Drops identities, cuts false dependencies and merges common subexpressions.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/aliasing.h"
#include "compiler/passes/dead_code.h"
#include "compiler/passes/graph_builder.h"
#include "compiler/passes/graph_passes.h"
#include "compiler/passes/node_queries.h"

namespace ingot::compiler {
namespace {

bool checks_nothing(const Node& node) {
  // The recorded types already say what this one asserts.
  if (is_aten(node, {"_assert_tensor_metadata"})) return true;
  return is_aten(node, {"_assert_scalar"}) && is_true(scalar_argument(node, "self"));
}

/// The operand that the node's only result equals, if there is one.
Value* identity_source(const Node& node) {
  if (node.op == "ingot.write") {
    return regions_of(node)[0]->nodes.empty() ? tensor_argument(node, "src") : nullptr;
  }
  Value* source = first_operand(node);
  if (source == nullptr || node.results.size() != 1 || node.results[0] == nullptr) return nullptr;
  if (node.results[0]->type != source->type) return nullptr;
  const bool keeps_values =
      is_idle_dropout(node) || is_aten(node, {"_to_copy", "alias", "clone", "contiguous", "detach",
                                              "lift_fresh", "lift_fresh_copy", "positive",
                                              "resolve_conj", "resolve_neg", "to", "type_as"});
  const bool keeps_order =
      is_aten(node, {"_unsafe_view", "broadcast_to", "expand", "expand_as", "flatten", "ravel",
                     "reshape", "reshape_as", "slice", "squeeze", "view", "view_as"});
  return keeps_values || keeps_order ? source : nullptr;
}

/// The value of every element of the node's result, where its operand gives only a shape or dtype.
Expr fill_value(const Node& node) {
  if (is_aten(node, {"new_zeros", "zero", "zeros_like"})) return integer(0);
  if (is_aten(node, {"new_ones", "ones_like"})) return integer(1);
  if (is_aten(node, {"full_like", "new_full"})) return scalar_argument(node, "fill_value");
  return is_aten(node, {"fill"}) ? scalar_argument(node, "value") : Expr();
}

/// Computes the node's result without the operands whose elements it ignores, so that overwriting a
/// tensor does not read it. Null if it has no such operand.
Value* without_ignored_operands(GraphBuilder& builder, const Node& node) {
  if (node.results.size() != 1 || node.results[0] == nullptr) return nullptr;
  const Value& result = *node.results[0];
  const TensorType& type = result.type;
  if (const Expr value = fill_value(node)) return builder.full(result.name, type, value);
  if (is_aten(node, {"empty_like", "new_empty"})) {
    return builder.call("aten.empty.memory_format", result.name, type,
                        {{"size", integers(type.shape)}, {"dtype", type.dtype}});
  }
  if (is_aten(node, {"copy", "fill"})) {
    Value* source = tensor_argument(node, is_aten(node, {"copy"}) ? "src" : "value");
    if (source == nullptr) return builder.full(result.name, type, scalar_argument(node, "src"));
    return builder.expand(builder.cast(source, type.dtype), type.shape);
  }
  Value* self = first_operand(node);
  if (is_aten(node, {"reshape_as", "view_as"})) return builder.reshape(self, type.shape);
  if (is_aten(node, {"expand_as"})) return builder.expand(self, type.shape);
  if (is_aten(node, {"type_as"})) return builder.cast(self, type.dtype);
  return nullptr;
}

struct HashComputation {
  std::size_t operator()(const Node* node) const {
    std::size_t hash = std::hash<std::string>()(node->op);
    const auto mix = [&hash](const void* part) {
      hash = hash * 1000003 + std::hash<const void*>()(part);
    };
    for (const Value* operand : operands_of(*node)) mix(operand);
    for (const Expr scalar : scalars_of(*node)) mix(scalar.node());
    return hash;
  }
};

struct SameComputation {
  bool operator()(const Node* a, const Node* b) const {
    // Results differ where each node introduces a symbol of its own, or converts to another dtype.
    const auto is_alike = [](const Value* x, const Value* y) {
      if (x == nullptr || y == nullptr) return x == y;
      return x->type == y->type && x->scalar == y->scalar;
    };
    return a->op == b->op && a->arguments == b->arguments &&
           std::ranges::equal(a->results, b->results, is_alike);
  }
};

class Simplifier {
 public:
  explicit Simplifier(GraphStore& store) : store_(store) {}

  void simplify(Graph& graph) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) add(graph, *node);
    for (Value*& output : graph.outputs) replace(output);
    // What a region computes is out of scope after it.
    for (const Node* node : graph.nodes) available_.erase(node);
  }

  void replace(Value*& value) const {
    if (const auto found = replacements_.find(value); found != replacements_.end()) {
      value = found->second;
    }
  }

 private:
  void add(Graph& graph, Node& node) {
    for_each_operand(node, [this](Value*& operand) { replace(operand); });
    for (Graph* region : regions_of(node)) simplify(*region);
    if (checks_nothing(node)) return;

    std::vector<Node*> substitutes;
    GraphBuilder builder{store_, substitutes, node.origin};
    Value* equal = identity_source(node);
    if (equal == nullptr) equal = without_ignored_operands(builder, node);
    if (equal != nullptr) {
      for (Node* substitute : substitutes) add(graph, *substitute);
      replace(equal);
      replacements_[node.results[0]] = equal;
    } else if (!merge_with_earlier(node)) {
      graph.nodes.push_back(&node);
    }
  }

  bool merge_with_earlier(const Node& node) {
    if (!is_deterministic(node) && !is_aten(node, {"_assert_scalar"})) return false;
    const auto [earlier, is_first] = available_.insert(&node);
    if (is_first) return false;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      if (node.results[i] != nullptr) replacements_[node.results[i]] = (*earlier)->results[i];
    }
    return true;
  }

  GraphStore& store_;
  std::unordered_map<const Value*, Value*> replacements_;
  std::unordered_set<const Node*, HashComputation, SameComputation> available_;
};

}  // namespace

void simplify_graph(Model& model) {
  for (Method& method : model.methods) {
    Simplifier simplifier(model.store);
    simplifier.simplify(method.graph);
    for (Mutation& mutation : method.mutations) simplifier.replace(mutation.final_value);
    remove_dead_code(method);
  }
}

}  // namespace ingot::compiler
