// Spells out how batch norm and instance norm update their running statistics.
#include "compiler/passes/graph/running_statistics.h"

#include <tuple>
#include <utility>

#include "compiler/aten/schema.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/graph_builder.h"

namespace ingot::compiler {
namespace {

/// `op` of each channel: over the whole batch, or for each instance and then averaged.
Value* statistic(GraphBuilder& builder, const std::string& op, Value* input, const Value& running,
                 bool is_per_instance) {
  const Shape& shape = input->type.shape;
  Shape dims;
  if (!is_per_instance) dims.emplace_back(0);
  for (std::int64_t dim = 2; dim < std::ssize(shape); ++dim) dims.emplace_back(dim);
  TensorType type = running.type;
  if (is_per_instance) type.shape = {shape[0], shape[1]};
  Value* result = builder.call(
      op, running.name, type, {{"self", builder.cast(input, type.dtype)}, {"dim", integers(dims)}});
  if (!is_per_instance) return result;
  return builder.call("aten.mean.dim", running.name, running.type,
                      {{"self", result}, {"dim", integers({0})}});
}

/// The nodes that must follow `node`.
std::vector<Node*> split_off(GraphStore& store, Node& node) {
  std::vector<Node*> nodes;
  GraphBuilder builder{store, nodes, node.origin};
  // This one declares the writes even when it is not training.
  if (node.op == "aten._native_batch_norm_legit.default")
    node.op = "aten.native_batch_norm.default";
  if (is_aten(node, {"_batch_norm_with_update", "_batch_norm_with_update_functional"}) &&
      node.op.ends_with(".default")) {
    // The same as two others but for a buffer of cuDNN's, which is empty on the CPU.
    if (Value* reserve = node.results[3])
      builder.define(reserve, "aten.zeros.default",
                     {{"size", integers(reserve->type.shape)}, {"dtype", reserve->type.dtype}});
    node.results.erase(node.results.begin() + 3);
    node.arguments.push_back({"training", boolean(true)});
    node.op = node.results.size() == 3 ? "aten.native_batch_norm.default"
                                       : "aten._native_batch_norm_legit_functional.default";
    node.arguments = with_defaults(node.op, node.arguments);
  }
  // And this one returns the new statistics, as its last two results.
  const bool is_functional =
      is_aten(node, {"_native_batch_norm_legit_functional"}) && node.results.size() == 5;
  const bool is_per_instance = is_aten(node, {"instance_norm"});
  if (!is_per_instance && !is_functional &&
      !is_aten(node, {"batch_norm", "native_batch_norm", "_batch_norm_impl_index"})) {
    return {};
  }
  // An empty batch leaves the statistics as they are.
  const bool updates =
      is_true(scalar_argument(node, is_per_instance ? "use_input_stats" : "training")) &&
      element_count(first_operand(node)->type.shape) != 0;
  for (const auto& [name, op, position] :
       {std::tuple{"running_mean", "aten.mean.dim", 3}, {"running_var", "aten.var.dim", 4}}) {
    Value* running = tensor_argument(node, name);
    if (running == nullptr) continue;
    Value* result = is_functional ? std::exchange(node.results[position], nullptr) : nullptr;
    if (result != nullptr)
      running = builder.define(result, "aten.clone.default", {{"self", running}});
    if (!updates || (is_functional && result == nullptr)) continue;
    Value* observed = statistic(builder, op, first_operand(node), *running, is_per_instance);
    builder.call("aten.lerp_.Scalar", running->name, running->type,
                 {{"self", running}, {"end", observed}, {"weight", *node.find("momentum")}});
    if (!is_functional) set_argument(node, name, {});
  }
  return nodes;
}

}  // namespace

void split_off_running_statistics(GraphStore& store, Graph& graph) {
  const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
  for (Node* node : nodes) {
    for (Graph* region : regions_of(*node)) split_off_running_statistics(store, *region);
    graph.nodes.push_back(node);
    for (Node* update : split_off(store, *node)) graph.nodes.push_back(update);
  }
}

}  // namespace ingot::compiler
