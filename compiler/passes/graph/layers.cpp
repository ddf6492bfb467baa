// Reads and writes the arguments of linear layers and convolutions.
#include "compiler/passes/graph/layers.h"

#include "compiler/operators/node_queries.h"

namespace ingot::compiler {

std::optional<Layer> read_layer(const Node& node) {
  const auto layer = [&node](Layer::Kind kind, const char* input, const char* weight,
                             const char* bias) {
    return Layer{kind, &node, tensor_argument(node, input), tensor_argument(node, weight),
                 tensor_argument(node, bias)};
  };
  const auto usual = [&](Layer::Kind kind) { return layer(kind, "input", "weight", "bias"); };
  if (node.op == "aten.linear.default") return usual(Layer::Kind::kLinear);
  if (node.op == "aten.mm.default") return layer(Layer::Kind::kMatmul, "self", "mat2", "");
  if (node.op == "aten.addmm.default" && number_argument(node, "alpha") == 1.0 &&
      number_argument(node, "beta") == 1.0) {
    return layer(Layer::Kind::kMatmul, "mat1", "mat2", "self");
  }
  if (has_trait(node, kConvolves)) {
    const bool is_transposed = aten_name(node.op).starts_with("conv_transpose") ||
                               is_true(scalar_argument(node, "transposed"));
    return usual(is_transposed ? Layer::Kind::kTransposed : Layer::Kind::kConvolution);
  }
  return std::nullopt;
}

std::optional<Layer> read_product(const Node& node) {
  if (node.op != "aten.matmul.default") return read_layer(node);
  return Layer{Layer::Kind::kMatmul, &node, first_operand(node), tensor_argument(node, "other")};
}

std::optional<Layer> match_layer(const Node& node, const Constants& constants) {
  std::optional<Layer> layer = read_layer(node);
  if (!layer || layer->input == nullptr || !constants.contains(layer->weight)) return std::nullopt;
  // Whatever were derived from such a weight would be stored wide.
  if (constants.at(layer->weight).narrow_size != 0) return std::nullopt;
  const TensorType& type = layer->result()->type;
  const auto weight_rank = std::ssize(layer->weight->type.shape);
  // The channels come just before the spatial dimensions, if there are any.
  layer->channel_dim = std::ssize(type.shape) - (weight_rank - 1);
  if (weight_rank < 2 || layer->channel_dim < 0 || layer->weight->type.dtype != type.dtype) {
    return std::nullopt;
  }
  if (layer->bias != nullptr &&
      (!constants.contains(layer->bias) ||
       layer->bias->type != TensorType{type.dtype, {layer->channels()}})) {
    return std::nullopt;
  }
  return layer;
}

void emit_layer(GraphBuilder& builder, const Layer& layer, Value* weight, Value* bias,
                Value* result) {
  if (layer.kind != Layer::Kind::kMatmul) {
    Node node = *layer.node;
    set_argument(node, "weight", weight);
    set_argument(node, "bias", bias != nullptr ? Argument(bias) : Argument());
    builder.define(result, node.op, node.arguments);
  } else if (bias != nullptr) {
    builder.define(result, "aten.addmm.default",
                   {{"self", bias}, {"mat1", layer.input}, {"mat2", weight}});
  } else {
    builder.define(result, "aten.mm.default", {{"self", layer.input}, {"mat2", weight}});
  }
}

}  // namespace ingot::compiler
