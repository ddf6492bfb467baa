// The CPU operators of weight-only quantization, in the form that all other archives have for it.
#include <utility>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/constants.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/graph_passes.h"

namespace ingot::compiler {
namespace {

constexpr DType kFloat = DType::kFloat32;

/// [outputs, inputs]; null if the node has not the operands that libtorch demands.
Value* int4_weight(GraphBuilder& builder, const Node& node, const Constants& constants) {
  Value *packed = tensor_argument(node, "mat2"), *factors = tensor_argument(node, "qScaleAndZeros");
  const Sym n = node.results[0]->type.shape.back(), k = first_operand(node)->type.shape.back();
  const auto size = static_cast<std::int64_t>(number_argument(node, "qGroupSize").value_or(0));
  if (!constants.contains(packed) || !constants.contains(factors) || size <= 0 || mod(k, 2) != 0 ||
      mod(k, size) != 0)
    return nullptr;
  const Sym groups = floor_div(k, size);
  if (packed->type != TensorType{DType::kUInt8, {n, floor_div(k, 2)}} ||
      factors->type.shape != Shape{groups, n, 2})
    return nullptr;
  Value* codes = builder.store.make_value(packed->name, {DType::kUInt8, {n, k}});
  builder.nodes.push_back(builder.store.make_node(
      "ingot.unpack_int4", {{"self", packed}, {"factors", factors}}, {codes}, node.origin));
  const auto factor = [&](std::int64_t which) {
    return builder.cast(builder.permute(builder.slice(factors, 2, which, 1), {1, 0, 2}), kFloat);
  };
  Value* weight = builder.cast(builder.reshape(codes, {n, groups, size}), kFloat);
  weight = builder.elementwise("aten.sub.Tensor", weight, integer(8));
  weight = builder.elementwise("aten.mul.Tensor", weight, factor(0));
  return builder.reshape(builder.elementwise("aten.add.Tensor", weight, factor(1)), {n, k});
}

Value* int8_weight(GraphBuilder& builder, const Node& node) {
  Value *levels = tensor_argument(node, "mat2"), *scales = tensor_argument(node, "scales");
  const Shape& shape = levels->type.shape;
  if (shape.size() != 2 || scales->type.shape != Shape{shape[0]}) return nullptr;
  return builder.elementwise("aten.mul.Tensor", builder.cast(levels, kFloat),
                             builder.cast(builder.reshape(scales, {shape[0], 1}), kFloat));
}

void unpack_in(GraphStore& store, Graph& graph, const Constants& constants) {
  for (Node* node : std::exchange(graph.nodes, {})) {
    for (Graph* region : regions_of(*node)) unpack_in(store, *region, constants);
    GraphBuilder builder{store, graph.nodes, node->origin};
    Value* weight = nullptr;
    if (is_aten(*node, {"_weight_int4pack_mm_for_cpu"}))
      weight = int4_weight(builder, *node, constants);
    if (is_aten(*node, {"_weight_int8pack_mm"})) weight = int8_weight(builder, *node);
    if (weight == nullptr) {
      graph.nodes.push_back(node);
      continue;
    }
    builder.define(node->results[0], "aten.linear.default",
                   {{"input", builder.cast(first_operand(*node), kFloat)}, {"weight", weight}});
  }
}

}  // namespace

void unpack_products(Model& model) {
  for (Method& method : model.methods)
    unpack_in(model.store, method.graph, find_constants(model, method));
}

}  // namespace ingot::compiler
