// Moves constant nodes from the methods into the weights graph.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/passes/computations.h"
#include "compiler/passes/constants.h"
#include "compiler/passes/dead_code.h"
#include "compiler/passes/graph_passes.h"
#include "compiler/passes/node_queries.h"

namespace ingot::compiler {
namespace {

class Extractor {
 public:
  explicit Extractor(Model& model) : model_(model) {}

  void extract(Method& method) {
    constants_ = find_constants(model_, method);
    extract(method.graph);
    for (Mutation& mutation : method.mutations) weights_.replace(mutation.final_value);
  }

 private:
  void extract(Graph& graph) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) {
      weights_.replace_operands(*node);
      if (is_constant(*node, constants_) && !constants_.at(node->results[0]).is_free) {
        add_to_weights(*node);
      } else {
        for (Graph* region : regions_of(*node)) extract(*region);
        graph.nodes.push_back(node);
      }
    }
    for (Value*& output : graph.outputs) weights_.replace(output);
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
