// Puts each narrow layer and a wider twin in the two sides of a branch.
#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/precision_passes.h"

namespace ingot::compiler {
namespace {

class Switcher {
 public:
  Switcher(Model& model, PrecisionPolicy& policy, Precision fallback)
      : model_(model), policy_(policy), fallback_(fallback) {}

  PrecisionSwitches run() {
    Value* switches = model_.store.make_value("narrow_layers", {DType::kBool, {1}});
    for (Method& method : model_.methods) add_branches(method.graph, switches, users_in(method));
    switches->type.shape = {std::ssize(switches_)};
    for (Method& method : model_.methods) {
      Signature& signature = method.signature;
      const auto place = std::ranges::count(signature.inputs, Port::Kind::kTensor, &Port::kind);
      method.graph.inputs.insert(method.graph.inputs.begin() + place, switches);
      signature.input_tree.keys.push_back(switches->name);
      signature.input_tree.children.push_back({.port = static_cast<int>(signature.inputs.size())});
      signature.inputs.push_back({.name = switches->name, .type = switches->type});
    }
    return switches_;
  }

 private:
  bool may_be_narrow(const Value& value) const {
    return value.is_weight && value.type.shape.size() > 1 && is_floating(value.type.dtype) &&
           !stored_sources(value).empty() &&
           precision_of(policy_, value) > std::max(fallback_, Precision::kFloat32);
  }

  void add_branches(Graph& graph, Value* switches, const Users& users) {
    for (Node* node : std::exchange(graph.nodes, {})) {
      for (Graph* region : regions_of(*node)) add_branches(*region, switches, users);
      std::vector<Value*> weights = operands_of(*node);
      std::erase_if(weights, [&](const Value* operand) { return !may_be_narrow(*operand); });
      if (weights.empty() || !regions_of(*node).empty()) {
        graph.nodes.push_back(node);
        continue;
      }
      Value* is_set = GraphBuilder{model_.store, graph.nodes, node->origin}.call(
          "aten.select.int", "is_narrow", {DType::kBool, {}},
          {{"self", switches}, {"dim", integer(0)}, {"index", integer(switch_of(*node, weights))}});
      Graph *narrow = copy_of(*node, users), *wide = copy_of(*node, users);
      for_each_operand(*wide->nodes[0], [&](Value*& operand) {
        if (may_be_narrow(*operand)) operand = twin_of(operand);
      });
      std::vector<Value*> results = node->results;
      std::erase_if(results, [&](const Value* value) { return !value || !users.contains(value); });
      graph.nodes.push_back(model_.store.make_node(
          "ingot.cond", {{"predicate", is_set}, {"if_true", narrow}, {"if_false", wide}}, results,
          node->origin));
    }
  }

  /// Layers that share stored tensors share a precision, and so a switch.
  std::int64_t switch_of(const Node& node, const std::vector<Value*>& weights) {
    const auto [entry, is_new] =
        numbers_.try_emplace(stored_sources(*weights[0]), switches_.size());
    if (is_new) switches_.emplace_back();
    PrecisionSwitch& found = switches_[entry->second];
    std::ranges::copy(weights, std::back_inserter(found.weights));
    // The sizes of a product's operands and result multiply to the square of its work.
    double square = 1;
    std::vector<Value*> tensors = operands_of(node);
    tensors.push_back(node.results.at(0));
    for (const Value* tensor : tensors) {
      if (tensor != nullptr && tensor->type.shape.size() > 1)
        square *= static_cast<double>(element_count(tensor->type.shape).hint());
    }
    found.work += std::sqrt(square);
    return static_cast<std::int64_t>(entry->second);
  }

  /// A region that computes those of the node's results that are used.
  Graph* copy_of(const Node& node, const Users& users) {
    Graph* region = model_.store.make_graph();
    std::vector<Value*> results;
    for (const Value* result : node.results) {
      results.push_back(result ? model_.store.make_value(result->name, result->type) : nullptr);
      if (result && users.contains(result)) region->outputs.push_back(results.back());
    }
    region->nodes = {model_.store.make_node(node.op, node.arguments, results, node.origin)};
    return region;
  }

  Value* twin_of(Value* weight) {
    Value*& twin = twins_[weight];
    if (twin != nullptr) return twin;
    twin = GraphBuilder{model_.store, model_.weights.nodes}.call("aten.alias.default", weight->name,
                                                                 weight->type, {{"self", weight}});
    twin->is_weight = true;
    model_.weights.outputs.push_back(twin);
    policy_.exceptions[twin] = fallback_;
    return twin;
  }

  Model& model_;
  PrecisionPolicy& policy_;
  Precision fallback_;
  std::map<const Value*, Value*> twins_;
  std::map<std::vector<const Value*>, std::size_t> numbers_;
  PrecisionSwitches switches_;
};

}  // namespace

PrecisionSwitches add_precision_switches(Model& model, PrecisionPolicy& policy,
                                         Precision fallback) {
  return Switcher(model, policy, fallback).run();
}

void name_switches(PrecisionSwitches& switches, const std::vector<WeightedLayer>& layers) {
  for (PrecisionSwitch& each : switches) {
    for (const WeightedLayer& layer : layers) {
      if (is_narrow(layer.precision) && std::ranges::count(each.weights, layer.weight) > 0 &&
          std::ranges::count(each.layers, layer.name) == 0)
        each.layers.push_back(layer.name);
    }
  }
}

}  // namespace ingot::compiler
