// Drops identities, cuts false dependencies and merges common subexpressions.
#include "compiler/passes/graph/simplify_graph.h"

#include <utility>

#include "compiler/operators/aliasing.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/computations.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/graph_passes.h"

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
  return has_trait(node, kIdle) || is_idle_dropout(node) || is_reshape(node) ? source : nullptr;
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

Value* simpler_equal(GraphBuilder builder, const Node& node) {
  Value* source = identity_source(node);
  return source != nullptr ? source : without_ignored_operands(builder, node);
}

class Simplifier {
 public:
  explicit Simplifier(GraphStore& store) : store_(store) {}

  void simplify(Method& method) {
    simplify(method.graph);
    for (Mutation& mutation : method.mutations) computations_.replace(mutation.final_value);
  }

 private:
  void simplify(Graph& graph) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) add(graph, *node);
    for (Value*& output : graph.outputs) computations_.replace(output);
    // What a region computes is out of scope after it.
    for (const Node* node : graph.nodes) computations_.forget(*node);
  }

  void add(Graph& graph, Node& node) {
    computations_.replace_operands(node);
    for (Graph* region : regions_of(node)) simplify(*region);
    if (checks_nothing(node)) return;

    std::vector<Node*> substitutes;
    if (Value* equal = simpler_equal({store_, substitutes, node.origin}, node)) {
      for (Node* substitute : substitutes) add(graph, *substitute);
      computations_.replace(equal);
      computations_.set_replacement(node.results[0], equal);
    } else if (!computations_.add_or_merge(node)) {
      graph.nodes.push_back(&node);
    }
  }

  GraphStore& store_;
  Computations computations_;
};

}  // namespace

bool is_simplified_away(GraphStore& store, const Node& node) {
  std::vector<Node*> substitutes;
  return checks_nothing(node) || simpler_equal({store, substitutes, {}}, node) != nullptr;
}

void simplify_graph(Model& model) {
  for (Method& method : model.methods) {
    Simplifier(model.store).simplify(method);
    remove_dead_code(method);
  }
}

}  // namespace ingot::compiler
