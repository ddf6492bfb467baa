// Moves constant nodes from the methods into the weights graph.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/computations.h"
#include "compiler/passes/graph/constants.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/graph_passes.h"

namespace ingot::compiler {
namespace {

/// Whether some values of its operands could make it raise. It errs towards yes.
bool may_raise(const Node& node) {
  const auto is_real = [](const Value* operand) { return is_floating(operand->type.dtype); };
  if (is_view(node) || has_trait(node, kNeverRaises)) return false;
  return !std::ranges::all_of(operands_of(node), is_real) || !has_trait(node, kNeverRaisesOnReals);
}

class Extractor {
 public:
  explicit Extractor(Model& model) : model_(model) {}

  void extract(Method& method) {
    constants_ = find_constants(model_, method);
    extract(method.graph, false);
    for (Mutation& mutation : method.mutations) weights_.replace(mutation.final_value);
  }

 private:
  void extract(Graph& graph, bool is_region) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) {
      weights_.replace_operands(*node);
      if (is_constant(*node, constants_) && !constants_.at(node->results[0]).is_free) {
        add_to_weights(*node);
        const bool is_new = first_result(*node) == node->results[0];
        if (is_region && is_new && may_raise(*node)) fallible_.insert(first_result(*node));
        if (fallible_.contains(first_result(*node))) require_computable(*node, graph);
      } else {
        for (Graph* region : regions_of(*node)) extract(*region, true);
        graph.nodes.push_back(node);
      }
    }
    for (Value*& output : graph.outputs) weights_.replace(output);
  }

  /// That of an equal node, if this one has been merged with it.
  Value* first_result(const Node& node) const {
    Value* result = node.results[0];
    weights_.replace(result);
    return result;
  }

  /// An error in a region is one only for the calls that get there.
  void require_computable(const Node& node, Graph& graph) {
    Value* result = first_result(node);
    Value* flag = model_.store.make_value(result->name + ".is_computable", {DType::kBool, {}});
    flag->is_weight = true;
    model_.weights.nodes.push_back(
        model_.store.make_node("ingot.is_computable", {{"self", result}}, {flag}, node.origin));
    const std::string message = node.op + " fails on the model's stored tensors";
    graph.nodes.push_back(model_.store.make_node(
        "aten._assert_async.msg", {{"self", flag}, {"assert_msg", message}}, {}, node.origin));
  }

  void add_to_weights(Node& node) {
    for_each_operand(node, [this](Value*& operand) { operand = as_weight(operand); });
    if (weights_.add_or_merge(node)) return;
    for (Value* result : node.results) result->is_weight = true;
    model_.weights.nodes.push_back(&node);
  }

  /// A free constant stays where it is for its other users, so the weights graph gets a copy.
  Value* as_weight(Value* value) {
    if (value->is_weight) return value;
    const Node& node = *value->producer;
    std::vector<Value*> results;
    for (const Value* result : node.results) {
      results.push_back(model_.store.make_value(result->name, result->type));
    }
    add_to_weights(*model_.store.make_node(node.op, node.arguments, results, node.origin));
    Value* copy = results[std::ranges::find(node.results, value) - node.results.begin()];
    weights_.replace(copy);
    return copy;
  }

  Model& model_;
  Constants constants_;
  /// Layers and methods that share parameters share what derives from them.
  Computations weights_;
  /// Results that a region has asked for, and that libtorch may refuse to compute.
  std::unordered_set<const Value*> fallible_;
};

/// The weights that methods use, in the order of the weights graph.
std::vector<Value*> used_weights(const Model& model) {
  std::unordered_set<const Value*> used;
  for (const Method& method : model.methods) {
    for (const auto& [value, users] : users_in(method)) used.insert(value);
  }
  std::vector<Value*> weights = model.weights.inputs;
  for (const Node* node : model.weights.nodes) {
    weights.insert(weights.end(), node->results.begin(), node->results.end());
  }
  std::erase_if(weights, [&](const Value* weight) { return !used.contains(weight); });
  return weights;
}

}  // namespace

void extract_weights(Model& model) {
  const std::unordered_set<const Value*> state(model.state.begin(), model.state.end());
  for (const StoredTensor& tensor : model.tensors) {
    if (state.contains(tensor.value)) continue;
    tensor.value->is_weight = true;
    model.weights.inputs.push_back(tensor.value);
  }
  Extractor extractor(model);
  for (Method& method : model.methods) {
    extractor.extract(method);
    std::erase_if(method.graph.inputs, [](const Value* input) { return input->is_weight; });
    remove_dead_code(method);
  }
  model.weights.outputs = used_weights(model);
}

}  // namespace ingot::compiler
