// Rewrites convolutions for inputs whose scales calibration fixes. Each channel has a step of its
// own, which goes into the weights before those are rounded.
#include <algorithm>
#include <limits>
#include <map>
#include <set>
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
  Value *steps, *inverse_steps, *zero_level, *mean_steps;
  std::int64_t dim;
  Value* levels = nullptr;
};

std::int64_t groups_of(const Layer& layer) {
  return static_cast<std::int64_t>(number_argument(*layer.node, "groups").value_or(0));
}

/// Whether the node only mixes or moves activations, so that their rounding stays as small in its
/// result. A comparison, a logarithm or a layer that was kept wide needs the real values.
bool tolerates_levels(const Node& node) {
  return is_aten(node, {"add", "mul", "cat", "mean", "adaptive_avg_pool2d", "_adaptive_avg_pool2d",
                        "avg_pool2d", "max_pool2d", "upsample_nearest2d", "upsample_bilinear2d"});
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
  ScaleFixer(Model& model, const PrecisionPolicy& policy, const Target& target)
      : model_(model), policy_(policy), target_(target) {}

  std::vector<FixedScales> fixed;
  Users users;  ///< In the method at hand.

  void fix(Graph& graph) {
    std::map<const Value*, Layer> first_readers;
    for (const Node* node : graph.nodes) {
      if (const std::optional<Layer> layer = suitable(*node))
        first_readers.emplace(layer->input, *layer);
    }
    std::map<const Value*, RoundedInput> rounded, pooled;
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) {
      GraphBuilder builder{model_.store, graph.nodes, node->origin};
      for (Value* operand : operands_of(*node)) {
        if (!first_readers.contains(operand) || rounded.contains(operand)) continue;
        RoundedInput& input = rounded[operand] =
            pooled.contains(operand) ? pooled.at(operand) : tables_for(first_readers.at(operand));
        input.levels = pooled.contains(operand) ? as_bytes(builder, operand)
                                                : to_levels(builder, input, operand);
        fixed.push_back({input.levels->producer, input.dim, input.steps, input.inverse_steps,
                         input.zero_level, input.mean_steps});
      }
      if (const std::optional<Layer> layer = suitable(*node)) {
        convolve(builder, *layer, rounded.at(layer->input));
        inexact_.insert(node->results[0]);
        continue;
      }
      for_each_operand(*node, [&](Value*& operand) {
        if (!inexact_.contains(operand)) return;
        inexact_.insert(node->results.begin(), node->results.end());
        if (rounded.contains(operand) && tolerates_levels(*node))
          operand = from_levels(builder, rounded.at(operand), *operand);
      });
      // Rounding commutes with a maximum, so what is pooled can be bytes already.
      if (is_private_pooling(*node, nodes) && first_readers.contains(node->results[0])) {
        const RoundedInput early = tables_for(first_readers.at(node->results[0]));
        pooled[node->results[0]] = early;
        Value* real = first_operand(*node);
        set_argument(*node, "self",
                     add(builder, "ingot.from_levels", real->name, real->type,
                         {{"self", to_levels(builder, early, real)}}));
      }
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
    return repays_fixed_scales(filters, groups_of(*layer), pixels, target_.saves_memory)
               ? layer
               : std::nullopt;
  }

  static Value* add(GraphBuilder& builder, const std::string& op, const std::string& name,
                    const TensorType& type, std::vector<NamedArgument> arguments) {
    Value* result = builder.store.make_value(name, type);
    builder.nodes.push_back(
        builder.store.make_node(op, std::move(arguments), {result}, builder.origin));
    return result;
  }

  RoundedInput tables_for(const Layer& layer) {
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
    return {table("steps", {kFloat, channels}), table("inverse_steps", {kFloat, channels}),
            table("zero_level", {DType::kUInt8, {}}), table("mean", {kFloat, channels}),
            layer.channel_dim};
  }

  static Value* to_levels(GraphBuilder& builder, const RoundedInput& input, Value* real) {
    return add(builder, "ingot.to_levels", real->name + "_levels",
               {DType::kUInt8, real->type.shape},
               {{"self", real},
                {"inverse_steps", input.inverse_steps},
                {"zero_level", input.zero_level},
                {"dim", integer(input.dim)}});
  }

  static Value* as_bytes(GraphBuilder& builder, Value* levels) {
    return add(builder, "ingot.to_levels", levels->name + "_levels",
               {DType::kUInt8, levels->type.shape}, {{"self", levels}});
  }

  static Value* from_levels(GraphBuilder& builder, const RoundedInput& input, const Value& real) {
    return add(builder, "ingot.from_levels", real.name, real.type,
               {{"self", input.levels},
                {"steps", input.steps},
                {"zero_level", input.zero_level},
                {"dim", integer(input.dim)}});
  }

  /// Whether it is a max pooling whose result only `nodes` read, and all through its levels.
  bool is_private_pooling(const Node& node, const std::vector<Node*>& nodes) const {
    if (!is_aten(node, {"max_pool2d", "max_pool2d_with_indices"}) ||
        !users.contains(node.results[0]))
      return false;
    const auto takes_levels = [&](const Node* user) {
      return std::ranges::count(nodes, user) > 0 &&
             (suitable(*user) || (inexact_.contains(node.results[0]) && tolerates_levels(*user)));
    };
    return (node.results.size() == 1 || !users.contains(node.results[1])) &&
           std::ranges::all_of(users.at(node.results[0]), takes_levels);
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
  const Target& target_;
  std::map<std::string, int> name_counts_;
  /// What depends on a rounded convolution. Any other value reaches its other readers unrounded.
  std::set<const Value*> inexact_;
};

}  // namespace

std::vector<FixedScales> fix_activation_scales(Model& model, const PrecisionPolicy& policy,
                                               const Target& target) {
  ScaleFixer fixer(model, policy, target);
  for (Method& method : model.methods) {
    fixer.users = users_in(method);
    fixer.fix(method.graph);
  }
  return fixer.fixed;
}

}  // namespace ingot::compiler
