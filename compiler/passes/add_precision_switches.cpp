// Puts each narrow layer and a twin of the archive's precision in the two sides of a branch.
#include <algorithm>
#include <map>

#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph_builder.h"
#include "compiler/passes/precision_passes.h"

namespace ingot::compiler {
namespace {

class Switcher {
 public:
  Switcher(Model& model, PrecisionPolicy& policy, const std::vector<WeightedLayer>& layers)
      : model_(model), policy_(policy) {
    for (const WeightedLayer& layer : layers) {
      if (is_narrow(layer.precision) && is_narrow(precision_of(policy, *layer.weight)))
        layers_[layer.weight].push_back(layer.name);
    }
  }

  std::vector<std::vector<std::string>> run() {
    Value* switches = model_.store.make_value("narrow_layers", {DType::kBool, {1}});
    for (Method& method : model_.methods) add_branches(method.graph, switches, users_in(method));
    switches->type.shape = {std::ssize(names_)};
    for (Method& method : model_.methods) {
      Signature& signature = method.signature;
      const auto place = std::ranges::count(signature.inputs, Port::Kind::kTensor, &Port::kind);
      method.graph.inputs.insert(method.graph.inputs.begin() + place, switches);
      signature.input_tree.keys.push_back(switches->name);
      signature.input_tree.children.push_back({.port = static_cast<int>(signature.inputs.size())});
      signature.inputs.push_back({.name = switches->name, .type = switches->type});
    }
    return names_;
  }

 private:
  void add_branches(Graph& graph, Value* switches, const Users& users) {
    for (Node* node : std::exchange(graph.nodes, {})) {
      for (Graph* region : regions_of(*node)) add_branches(*region, switches, users);
      std::vector<Value*> weights = operands_of(*node);
      std::erase_if(weights, [&](const Value* operand) { return !layers_.contains(operand); });
      if (weights.empty() || !regions_of(*node).empty()) {
        graph.nodes.push_back(node);
        continue;
      }
      Value* is_set = GraphBuilder{model_.store, graph.nodes, node->origin}.call(
          "aten.select.int", "is_narrow", {DType::kBool, {}},
          {{"self", switches}, {"dim", integer(0)}, {"index", integer(switch_of(weights))}});
      Graph *narrow = copy_of(*node, users), *wide = copy_of(*node, users);
      for_each_operand(*wide->nodes[0], [&](Value*& operand) {
        if (layers_.contains(operand)) operand = twin_of(operand);
      });
      std::vector<Value*> results = node->results;
      std::erase_if(results, [&](const Value* value) { return !value || !users.contains(value); });
      graph.nodes.push_back(model_.store.make_node(
          "ingot.cond", {{"predicate", is_set}, {"if_true", narrow}, {"if_false", wide}}, results,
          node->origin));
    }
  }

  /// Layers that share stored tensors share a precision, and so a switch.
  std::int64_t switch_of(const std::vector<Value*>& weights) {
    const auto [entry, is_new] = numbers_.try_emplace(stored_sources(*weights[0]), names_.size());
    if (is_new) names_.emplace_back();
    std::vector<std::string>& names = names_[entry->second];
    for (const Value* weight : weights) {
      for (const std::string& name : layers_.at(weight)) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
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
    policy_.exceptions[twin] = Precision::kArchive;
    return twin;
  }

  Model& model_;
  PrecisionPolicy& policy_;
  /// The names of the narrow layers, by their weights.
  std::map<const Value*, std::vector<std::string>> layers_;
  std::map<const Value*, Value*> twins_;
  std::map<std::vector<const Value*>, std::size_t> numbers_;
  std::vector<std::vector<std::string>> names_;
};

}  // namespace

std::vector<std::vector<std::string>> add_precision_switches(
    Model& model, PrecisionPolicy& policy, const std::vector<WeightedLayer>& layers) {
  return Switcher(model, policy, layers).run();
}

}  // namespace ingot::compiler
