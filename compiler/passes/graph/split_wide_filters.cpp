// A wide filter is a sum of 3 x 3 ones, which start two taps apart. With shifted copies of the
// input as further channels, that is one convolution that Winograd's algorithm takes. Neighbouring
// filters each get half of the tap that they share, since a zero would turn an infinity into NaN.
#include <ingot/cpu/winograd_matrices.h>

#include <algorithm>
#include <utility>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/passes/graph/layers.h"

namespace ingot::compiler {
namespace {

/// The padding on each side of the height and the width; empty unless the node is a plain
/// convolution.
Shape padding_of(const Node& node, const Shape& filters) {
  const auto is_one = [&](std::string_view name) {
    const auto* values = std::get_if<std::vector<Expr>>(node.find(name));
    return values != nullptr && std::ranges::count(*values, integer(1)) == std::ssize(*values);
  };
  if (!is_one("stride") || !is_one("dilation") || number_argument(node, "groups") != 1.0) return {};
  if (const auto* values = std::get_if<std::vector<Expr>>(node.find("padding")))
    return values->empty() ? Shape() : Shape{as_index(values->front()), as_index(values->back())};
  if (*node.find("padding") != Argument("same")) return {0, 0};
  return {floor_div(filters[2], 2), floor_div(filters[3], 2)};
}

bool repays_splitting(const Layer& layer) {
  constexpr std::int64_t kMinChannels = 16, kMinPixels = 512, kMaxSide = 9;
  const Shape &filters = layer.weight->type.shape, &shape = layer.result()->type.shape;
  if (layer.kind != Layer::Kind::kConvolution || filters.size() != 4 || shape.size() != 4 ||
      layer.weight->type.dtype != DType::kFloat32)
    return false;
  const std::int64_t height = filters[2].hint(), width = filters[3].hint(),
                     parts = height / 2 * (width / 2);
  return height % 2 == 1 && width % 2 == 1 && parts > 1 && std::max(height, width) <= kMaxSide &&
         std::min(filters[0].hint(), filters[1].hint()) >= kMinChannels &&
         (shape[0] * shape[2] * shape[3]).hint() >= kMinPixels &&
         winograd_tile(parts * filters[1].hint(), filters[0].hint(), shape[2].hint(),
                       shape[3].hint(), shape[0].hint()) == 4;
}

Value* join(GraphBuilder& builder, const std::vector<Value*>& parts, std::int64_t dim) {
  TensorType type = parts[0]->type;
  type.shape[dim] *= std::ssize(parts);
  return builder.call("aten.cat.default", parts[0]->name + ".split", type,
                      {{"tensors", parts}, {"dim", integer(dim)}});
}

Value* halve_shared_taps(GraphBuilder& builder, Value* weight, std::int64_t dim) {
  const std::int64_t size = weight->type.shape[dim].hint();
  std::vector<Value*> taps;
  for (std::int64_t tap = 0; tap < size; ++tap) {
    taps.push_back(builder.slice(weight, dim, tap, 1));
    if (tap % 2 == 0 && tap > 0 && tap + 1 < size)
      taps.back() =
          builder.elementwise("aten.mul.Tensor", taps.back(), constant(DType::kFloat64, 0.5));
  }
  return join(builder, taps, dim);
}

/// The part of `tensor` that each small filter has, one after another along the channels.
Value* stack_parts(GraphBuilder& builder, Value* tensor, const Shape& filters) {
  const Shape& shape = tensor->type.shape;
  std::vector<Value*> parts;
  for (std::int64_t top = 0; top + 1 < filters[2].hint(); top += 2) {
    Value* rows = builder.slice(tensor, 2, top, shape[2] - filters[2] + 3);
    for (std::int64_t left = 0; left + 1 < filters[3].hint(); left += 2)
      parts.push_back(builder.slice(rows, 3, left, shape[3] - filters[3] + 3));
  }
  return join(builder, parts, 1);
}

void split(GraphBuilder& builder, const Layer& layer, const Shape& padding) {
  const Shape& filters = layer.weight->type.shape;
  TensorType type = layer.input->type;
  type.shape[2] += 2 * padding[0];
  type.shape[3] += 2 * padding[1];
  Value* padded = builder.call(
      "aten.constant_pad_nd.default", "", type,
      {{"self", layer.input}, {"pad", integers({padding[1], padding[1], padding[0], padding[0]})}});
  Value* weight = halve_shared_taps(builder, halve_shared_taps(builder, layer.weight, 2), 3);
  builder.define(layer.result(), "aten.conv2d.default",
                 {{"input", stack_parts(builder, padded, filters)},
                  {"weight", stack_parts(builder, weight, filters)},
                  {"bias", layer.bias != nullptr ? Argument(layer.bias) : Argument()}});
}

}  // namespace

void split_wide_filters(Model& model) {
  for (Method& method : model.methods) {
    const Constants constants = find_constants(model, method);
    for (Node* node : std::exchange(method.graph.nodes, {})) {
      const std::optional<Layer> layer = match_layer(*node, constants);
      const bool is_worth = layer && repays_splitting(*layer);
      const Shape padding = is_worth ? padding_of(*node, layer->weight->type.shape) : Shape();
      GraphBuilder builder{model.store, method.graph.nodes, node->origin};
      padding.empty() ? builder.nodes.push_back(node) : split(builder, *layer, padding);
    }
  }
}

}  // namespace ingot::compiler
