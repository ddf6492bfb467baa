// Rewrites convolutions for inputs whose scales calibration fixes. Each channel has a step of its
// own, which goes into the weights before those are rounded.
#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/layers.h"
#include "compiler/targets/cpu/narrow_costs.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

constexpr DType kFloat = DType::kFloat32;

struct RoundedInput {
  Value *levels, *steps, *zero_level, *mean_steps;
};

std::int64_t groups_of(const Layer& layer) {
  return static_cast<std::int64_t>(number_argument(*layer.node, "groups").value_or(0));
}

/// Appends the arithmetic on one convolution's weight to the weights graph.
class WeightRounder {
 public:
  WeightRounder(Model& model, const Layer& layer)
      : model_(model),
        layer_(layer),
        builder_{model.store, model.weights.nodes, layer.node->origin} {}

  std::vector<NamedArgument> arguments_for(const RoundedInput& input) {
    const std::size_t first_node = model_.weights.nodes.size();
    const Shape& shape = layer_.weight->type.shape;
    const Sym groups = groups_of(layer_), n = shape[0];
    // [group, output, input, tap]
    const Shape split = {groups, floor_div(n, groups), shape[1],
                         element_count(shape.without_first(2))};
    const auto by_input = [&](Value* values) {
      return builder_.reshape(values, {groups, 1, shape[1], 1});
    };
    const std::string name = layer_.weight->name;

    Value* weight = apply("mul", builder_.reshape(layer_.weight, split), by_input(input.steps));
    Value* scales = reduce("aten.amax.default", name + ".scales", unary("abs", weight));
    scales = apply("add", apply("div", scales, integer(127)),
                   constant(DType::kFloat64, std::numeric_limits<float>::min()));
    Value* levels = unary("round", apply("div", weight, scales));
    // What rounding adds to a result on average is taken from its bias.
    Value* lost = apply("sub", weight, apply("mul", levels, scales));
    Value* bias = builder_.reshape(reduce("aten.sum.dim_IntList", name + ".bias",
                                          apply("mul", lost, by_input(input.mean_steps))),
                                   {n});
    if (layer_.bias != nullptr) bias = apply("add", bias, layer_.bias);
    const std::vector<NamedArgument> arguments = {
        {"weight", builder_.cast(builder_.reshape(levels, shape), DType::kInt8)},
        {"weight_scales", builder_.reshape(scales, {n})},
        {"weight_zero_points",
         builder_.full(name + ".zero_points", {DType::kInt32, {n}}, integer(0))},
        {"weight_sums",
         builder_.reshape(reduce("aten.sum.dim_IntList", name + ".sums", levels), {n})},
        {"bias", bias}};
    for (const Node* node : std::span(model_.weights.nodes).subspan(first_node))
      node->results[0]->is_weight = true;
    for (const NamedArgument& argument : arguments)
      model_.weights.outputs.push_back(std::get<Value*>(argument.value));
    return arguments;
  }

 private:
  Value* apply(const std::string& op, Value* self, Argument other) {
    return builder_.elementwise("aten." + op + ".Tensor", self, std::move(other));
  }
  Value* unary(const std::string& op, Value* self) {
    return builder_.call("aten." + op + ".default", self->name, self->type, {{"self", self}});
  }
  /// Over each output's weights.
  Value* reduce(const std::string& op, std::string name, Value* self) {
    const Shape& shape = self->type.shape;
    return builder_.call(op, std::move(name), {kFloat, {shape[0], shape[1], 1, 1}},
                         {{"self", self}, {"dim", integers({2, 3})}, {"keepdim", boolean(true)}});
  }

  Model& model_;
  const Layer& layer_;
  GraphBuilder builder_;
};

class ScaleFixer {
 public:
  ScaleFixer(Model& model, const PrecisionPolicy& policy) : model_(model), policy_(policy) {}

  std::vector<FixedScales> fixed;

  void fix(Graph& graph) {
    std::map<const Value*, Layer> first_readers;
    for (const Node* node : graph.nodes) {
      if (const std::optional<Layer> layer = suitable(*node))
        first_readers.emplace(layer->input, *layer);
    }
    std::map<const Value*, RoundedInput> rounded;
    for (Node* node : std::exchange(graph.nodes, {})) {
      GraphBuilder builder{model_.store, graph.nodes, node->origin};
      for (Value* operand : operands_of(*node)) {
        if (first_readers.contains(operand) && !rounded.contains(operand))
          rounded[operand] = round_input(builder, first_readers.at(operand));
      }
      if (const std::optional<Layer> layer = suitable(*node)) {
        convolve(builder, *layer, rounded.at(layer->input));
        continue;
      }
      for_each_operand(*node, [&](Value*& operand) {
        if (!rounded.contains(operand)) return;
        const RoundedInput& input = rounded.at(operand);
        operand = add(builder, "ingot.from_levels", operand->name, operand->type,
                      {{"self", input.levels},
                       {"steps", input.steps},
                       {"zero_level", input.zero_level},
                       {"dim", integer(first_readers.at(operand).channel_dim)}});
      });
      for (Graph* region : regions_of(*node)) fix(*region);
      graph.nodes.push_back(node);
    }
  }

 private:
  std::optional<Layer> suitable(const Node& node) const {
    std::optional<Layer> layer = read_layer(node);
    if (!layer || layer->kind != Layer::Kind::kConvolution || !layer->weight->is_weight ||
        layer->input->is_weight || (layer->bias != nullptr && !layer->bias->is_weight) ||
        layer->weight->type.dtype != kFloat || layer->input->type.dtype != kFloat ||
        stored_sources(*layer->weight).empty() || groups_of(*layer) < 1 ||
        !is_integer(precision_of(policy_, *layer->weight)))
      return std::nullopt;
    const Shape &filters = layer->weight->type.shape, &shape = layer->result()->type.shape;
    layer->channel_dim = std::ssize(shape) - std::ssize(filters) + 1;
    const Sym pixels = element_count(shape.without_first(layer->channel_dim + 1));
    return repays_fixed_scales(filters, groups_of(*layer), pixels) ? layer : std::nullopt;
  }

  static Value* add(GraphBuilder& builder, const std::string& op, const std::string& name,
                    const TensorType& type, std::vector<NamedArgument> arguments) {
    Value* result = builder.store.make_value(name, type);
    builder.nodes.push_back(
        builder.store.make_node(op, std::move(arguments), {result}, builder.origin));
    return result;
  }

  RoundedInput round_input(GraphBuilder& builder, const Layer& layer) {
    const Shape channels = {layer.weight->type.shape[1] * groups_of(layer)};
    // Stored tensors are told apart by name, and one layer may have several inputs.
    const std::string name = layer_names(layer.node->origin, *layer.weight).front();
    const int earlier = name_counts_[name]++;
    const auto table = [&](const std::string& part, const TensorType& type) {
      Value* value = model_.make_tensor(
          name + ".input" + (earlier > 0 ? std::to_string(earlier) : "") + "_" + part, type);
      value->is_weight = true;
      model_.weights.inputs.push_back(value);
      model_.weights.outputs.push_back(value);
      return value;
    };
    RoundedInput input{nullptr, table("steps", {kFloat, channels}),
                       table("zero_level", {DType::kUInt8, {}}), table("mean", {kFloat, channels})};
    Value* inverse = table("inverse_steps", {kFloat, channels});
    input.levels = add(builder, "ingot.to_levels", layer.input->name + "_levels",
                       {DType::kUInt8, layer.input->type.shape},
                       {{"self", layer.input},
                        {"inverse_steps", inverse},
                        {"zero_level", input.zero_level},
                        {"dim", integer(layer.channel_dim)}});
    fixed.push_back({input.levels->producer, layer.channel_dim, input.steps, inverse,
                     input.zero_level, input.mean_steps});
    return input;
  }

  void convolve(GraphBuilder& builder, const Layer& layer, const RoundedInput& input) {
    const Node& old = *layer.node;
    std::vector<NamedArgument> arguments = {{"input", input.levels},
                                            {"input_scale", constant(DType::kFloat64, 1.0)},
                                            {"input_zero_point", input.zero_level},
                                            {"real_op", old.op}};
    std::ranges::move(WeightRounder(model_, layer).arguments_for(input),
                      std::back_inserter(arguments));
    for (const NamedArgument& argument : std::span(old.arguments).subspan(1)) {
      const bool is_replaced = argument.name == "weight" || argument.name == "bias";
      arguments.push_back({(is_replaced ? "real_" : "") + argument.name, argument.value});
    }
    builder.nodes.push_back(model_.store.make_node(old.op.ends_with(".padding")
                                                       ? "ingot.quantized_convolution.padding"
                                                       : "ingot.quantized_convolution",
                                                   std::move(arguments), old.results, old.origin));
  }

  Model& model_;
  const PrecisionPolicy& policy_;
  std::map<std::string, int> name_counts_;
};

}  // namespace

std::vector<FixedScales> fix_activation_scales(Model& model, const PrecisionPolicy& policy) {
  ScaleFixer fixer(model, policy);
  for (Method& method : model.methods) fixer.fix(method.graph);
  return fixer.fixed;
}

}  // namespace ingot::compiler
