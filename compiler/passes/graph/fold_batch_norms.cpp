// Folds a scale and shift of each channel into the layer that computes the channel.
#include <algorithm>
#include <unordered_set>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/passes/graph/layers.h"

namespace ingot::compiler {
namespace {

/// (x - mean) * scale + shift, by tensors of shape [channels]. A null one is left out.
struct Affine {
  Value* mean = nullptr;
  Value* scale = nullptr;
  Value* shift = nullptr;
};

bool uses_stored_statistics(const Node& node) {
  return has_trait(node, kBatchNorm) && node.find("running_mean") != nullptr &&
         (node.find("training") == nullptr || is_false(scalar_argument(node, "training")));
}

Value* scale_weight(GraphBuilder& builder, const Layer& layer, Value* scale) {
  const Shape& shape = layer.weight->type.shape;
  Value* weight = layer.weight;
  Shape along_outputs(shape.size(), 1);
  along_outputs[layer.kind == Layer::Kind::kMatmul ? 1 : 0] = layer.channels();
  if (layer.kind == Layer::Kind::kTransposed) {
    const Sym groups = floor_div(layer.channels(), shape[1]);
    const Sym taps = element_count(shape.without_first(2));
    weight = builder.reshape(weight, {groups, floor_div(shape[0], groups), shape[1], taps});
    along_outputs = {groups, 1, shape[1], 1};
  }
  return builder.reshape(
      builder.elementwise("aten.mul.Tensor", weight, builder.reshape(scale, along_outputs)), shape);
}

Value* transform_bias(GraphBuilder& builder, const Layer& layer, const Affine& affine) {
  Value* bias = layer.bias;
  if (bias == nullptr && affine.mean == nullptr) return affine.shift;
  if (bias == nullptr) {
    const Value* namesake = affine.shift != nullptr ? affine.shift : affine.mean;
    bias = builder.full(namesake->name, namesake->type, integer(0));
  }
  if (affine.mean != nullptr) bias = builder.elementwise("aten.sub.Tensor", bias, affine.mean);
  if (affine.scale != nullptr) bias = builder.elementwise("aten.mul.Tensor", bias, affine.scale);
  if (affine.shift != nullptr) bias = builder.elementwise("aten.add.Tensor", bias, affine.shift);
  return bias;
}

class Folder {
 public:
  Folder(Model& model, const Method& method)
      : store_(model.store),
        scales_(model.folded_scales),
        constants_(find_constants(model, method)),
        users_(users_in(method)) {}

  void fold(Graph& graph) {
    // A layer is not moved into a region, where it might run many times.
    std::unordered_set<const Node*> local;
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) {
      for (Graph* region : regions_of(*node)) fold(*region);
      const std::optional<Layer> layer = layer_before(*node);
      GraphBuilder builder{store_, graph.nodes, layer ? layer->node->origin : Origin()};
      if (!layer || !local.contains(layer->node) || !fold_into(builder, *layer, *node)) {
        graph.nodes.push_back(node);
      }
      local.insert(graph.nodes.back());
    }
  }

 private:
  /// The layer whose result only `node` uses, if the node's other operands are constants.
  std::optional<Layer> layer_before(const Node& node) {
    std::vector<Value*> variable = operands_of(node);
    std::erase_if(variable, [&](const Value* operand) { return constants_.contains(operand); });
    if (variable.size() != 1 || node.results.empty() || node.results[0] == nullptr) {
      return std::nullopt;
    }
    const Value* input = variable[0];
    const DType dtype = input->type.dtype;
    // Rounding scaled weights to 16 bits would cost accuracy.
    if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return std::nullopt;
    if (input->producer == nullptr || users_[input].size() != 1) return std::nullopt;
    if (node.results[0]->type != input->type) return std::nullopt;
    return match_layer(*input->producer, constants_);
  }

  std::optional<Affine> read_batch_norm(GraphBuilder& builder, const Layer& layer,
                                        const Node& node) {
    Value* mean = tensor_argument(node, "running_mean");
    Value* variance = tensor_argument(node, "running_var");
    const Expr epsilon = scalar_argument(node, node.find("eps") != nullptr ? "eps" : "epsilon");
    const auto is_used = [&](const Value* value) { return value && users_.contains(value); };
    if (mean == nullptr || variance == nullptr || epsilon->op != Op::kConstant ||
        first_operand(node) != layer.result() || layer.channel_dim != 1 ||
        std::any_of(node.results.begin() + 1, node.results.end(), is_used)) {
      return std::nullopt;
    }
    Value* padded = builder.elementwise("aten.add.Tensor", variance, epsilon);
    Value* scale =
        builder.call("aten.rsqrt.default", padded->name, padded->type, {{"self", padded}});
    if (Value* weight = tensor_argument(node, "weight")) {
      scale = builder.elementwise("aten.mul.Tensor", weight, scale);
    }
    return Affine{mean, scale, tensor_argument(node, "bias")};
  }

  /// A product or sum with a constant that varies along the channels and nothing else.
  static std::optional<Affine> read_arithmetic(GraphBuilder& builder, const Layer& layer,
                                               const Node& node) {
    const bool is_product = node.op == "aten.mul.Tensor";
    const bool is_sum = node.op == "aten.add.Tensor" && number_argument(node, "alpha") == 1.0;
    const std::vector<Value*> operands = operands_of(node);
    if ((!is_product && !is_sum) || operands.size() != 2) return std::nullopt;
    Value* other = operands[operands[0] == layer.result() ? 1 : 0];
    const TensorType& type = layer.result()->type;
    Shape shape = other->type.shape;
    shape.insert(shape.begin(), type.shape.size() - shape.size(), 1);
    if (other->type.dtype != type.dtype || shape[layer.channel_dim] != layer.channels() ||
        element_count(shape) != layer.channels()) {
      return std::nullopt;
    }
    Value* channels = builder.reshape(other, {layer.channels()});
    return is_product ? Affine{.scale = channels} : Affine{.shift = channels};
  }

  /// Defines the node's result by a new layer. The old one is left to die.
  bool fold_into(GraphBuilder& builder, const Layer& layer, const Node& node) {
    const std::optional<Affine> affine = uses_stored_statistics(node)
                                             ? read_batch_norm(builder, layer, node)
                                             : read_arithmetic(builder, layer, node);
    if (!affine) return false;
    if (affine->scale != nullptr) scales_.push_back(affine->scale);
    Value* weight =
        affine->scale != nullptr ? scale_weight(builder, layer, affine->scale) : layer.weight;
    Value* bias = transform_bias(builder, layer, *affine);
    // So that the next node can fold too, as a shift does after a scale.
    constants_.try_emplace(weight);
    if (bias != nullptr) constants_.try_emplace(bias);
    node.results[0]->name = layer.result()->name;
    emit_layer(builder, layer, weight, bias, node.results[0]);
    return true;
  }

  GraphStore& store_;
  std::vector<const Value*>& scales_;
  Constants constants_;
  Users users_;
};

}  // namespace

void fold_batch_norms(Model& model) {
  for (Method& method : model.methods) {
    Folder(model, method).fold(method.graph);
    remove_dead_code(method);
  }
}

}  // namespace ingot::compiler
