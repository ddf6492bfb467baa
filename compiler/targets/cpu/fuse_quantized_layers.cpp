// Lets linear layers and convolutions multiply the integers that their operands stand for.
#include <algorithm>
#include <utility>

#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/layers.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

/// A longer sum of products of two 9-bit differences might not fit 32 bits.
constexpr std::int64_t kMaxDepth = 32768;

/// A float32 tensor that is a view of dequantized bytes.
struct Quantized {
  enum class Scope : std::uint8_t { kTensor, kChannel, kRow };
  Scope scope = Scope::kTensor;
  std::int64_t axis = 0;  ///< Of the channels, in the view.
  Value* levels = nullptr;
  /// Each is a number, None or a tensor with an element for each tensor, channel or row.
  Argument scale, zero_point;
  std::vector<const Node*> views;
};

std::int64_t dim_argument(Expr dim, const Value& of) {
  return positive_dim(integer_value(dim).value(), of.type.shape);
}

/// Whether the argument is an integer, None, or a tensor of integers.
bool is_whole(const Argument& argument) {
  const auto* tensor = std::get_if<Value*>(&argument);
  return tensor == nullptr || is_integer((*tensor)->type.dtype);
}

std::optional<Quantized> read_dequantization(const Node& node) {
  Quantized result{.levels = first_operand(node)};
  const TensorType& type = result.levels->type;
  if (!is_integer(type.dtype) || size_of(type.dtype) != 1 || type.shape.empty()) return {};
  const bool is_per_tensor = node.find("scale") != nullptr;
  result.scale = *node.find(is_per_tensor ? "scale" : "scales");
  result.zero_point = *node.find(is_per_tensor ? "zero_point" : "zero_points");
  if (node.find("group_size") != nullptr || !is_whole(result.zero_point)) return {};

  Shape shape = type.shape;
  if (is_per_tensor) {
    shape = {};
  } else if (const Expr axis = scalar_argument(node, "axis")) {
    result.scope = Quantized::Scope::kChannel;
    result.axis = dim_argument(axis, *result.levels);
    if (result.axis < 0 || result.axis >= std::ssize(shape)) return {};
    shape = {type.shape[result.axis]};
  } else {
    result.scope = Quantized::Scope::kRow;
    shape.back() = 1;
  }
  for (const Argument& parameter : {result.scale, result.zero_point}) {
    const auto* tensor = std::get_if<Value*>(&parameter);
    if (tensor == nullptr) continue;
    const Shape& given = (*tensor)->type.shape;
    if (is_per_tensor ? element_count(given) != 1 : given != shape) return {};
  }
  // But for a whole tensor, eager subtracts bytes from bytes with wraparound.
  const Value* zero_points = tensor_argument(node, "zero_points");
  if (zero_points != nullptr && zero_points->type.dtype == type.dtype) return {};
  return result;
}

/// Moves the parameters of `source` past a view of it, if they still mean the same there.
bool follow(Quantized& source, const Node& view) {
  source.views.push_back(&view);
  const Value& before = *first_operand(view);
  const Shape& after = view.results[0]->type.shape;
  if (source.scope == Quantized::Scope::kTensor) return true;
  if (source.scope == Quantized::Scope::kRow) {
    return is_reshape(view) && !after.empty() && after.back() == before.type.shape.back();
  }
  if (after.size() != 2 || !has_trait(view, kPermutes)) {
    return false;
  }
  bool swaps = true;
  if (const auto* dims = std::get_if<std::vector<Expr>>(view.find("dims"))) {
    swaps = dim_argument(dims->at(0), before) == 1;
  } else if (const Expr first = scalar_argument(view, "dim0")) {
    swaps = dim_argument(first, before) != dim_argument(scalar_argument(view, "dim1"), before);
  }
  if (swaps) source.axis = 1 - source.axis;
  return true;
}

std::optional<Quantized> trace(const Value* value) {
  const Node* node = value != nullptr ? value->producer : nullptr;
  if (node == nullptr || value->type.dtype != DType::kFloat32) return {};
  if (is_dequantization(*node)) return read_dequantization(*node);
  if (!is_view(*node) || node->results.size() != 1 || operands_of(*node).size() != 1) return {};
  std::optional<Quantized> source = trace(first_operand(*node));
  return source && follow(*source, *node) ? source : std::nullopt;
}

/// The levels as the layer sees them.
Value* replay_views(GraphBuilder& builder, const Quantized& source) {
  Value* levels = source.levels;
  for (const Node* view : source.views) {
    std::vector<NamedArgument> arguments = view->arguments;
    arguments[0].value = levels;
    levels = builder.call(view->op, levels->name,
                          {levels->type.dtype, view->results[0]->type.shape}, std::move(arguments));
  }
  return levels;
}

/// A parameter of the weight, with an element for each output.
Value* for_each_output(GraphBuilder& builder, const Argument& parameter, const std::string& name,
                       const TensorType& type) {
  const auto* tensor = std::get_if<Value*>(&parameter);
  const auto* number = std::get_if<Expr>(&parameter);
  Value* values = tensor != nullptr ? builder.cast(*tensor, type.dtype)
                                    : builder.full(name, type, number ? *number : integer(0));
  values = builder.reshape(values, {element_count(values->type.shape)});
  // Unlike a factory or an expansion, a copy is computed into the weights file.
  return builder.call("aten.clone.default", name, type,
                      {{"self", builder.expand(values, type.shape)}});
}

/// The kernels take signed weights.
std::vector<NamedArgument> weight_arguments(GraphBuilder& builder, const Quantized& weight,
                                            std::int64_t output_dim) {
  Value* levels = replay_views(builder, weight);
  const std::string name = levels->name;
  const Shape shape = levels->type.shape, outputs = {shape[output_dim]};
  Value* scales =
      for_each_output(builder, weight.scale, name + ".scales", {DType::kFloat32, outputs});
  Value* zero_points =
      for_each_output(builder, weight.zero_point, name + ".zero_points", {DType::kInt32, outputs});
  if (levels->type.dtype == DType::kUInt8) {
    zero_points = builder.elementwise("aten.sub.Tensor", zero_points, integer(128));
    Value* wide = builder.cast(levels, DType::kInt16);
    levels = builder.cast(builder.elementwise("aten.sub.Tensor", wide, integer(128)), DType::kInt8);
  }
  std::vector<Expr> summed;
  for (std::int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (dim != output_dim) summed.push_back(integer(dim));
  }
  Value* sums = builder.call("aten.sum.dim_IntList", name + ".sums", {DType::kInt64, outputs},
                             {{"self", levels}, {"dim", summed}});
  const Expr depth = integer(floor_div(element_count(shape), outputs[0]));
  sums = builder.elementwise("aten.sub.Tensor", sums,
                             builder.elementwise("aten.mul.Tensor", zero_points, depth));
  return {{"weight", levels},
          {"weight_scales", scales},
          {"weight_zero_points", zero_points},
          {"weight_sums", builder.cast(sums, DType::kFloat32)}};
}

/// The node that makes `value`, if it is one of these operators and scales nothing by `alpha`.
const Node* made_by(const Value* value, std::initializer_list<std::string_view> names) {
  const Node* node = value != nullptr ? value->producer : nullptr;
  return node && is_aten(*node, names) && number_argument(*node, "alpha").value_or(1) == 1
             ? node
             : nullptr;
}

/// The operand of which `value` is a cast to `dtype`, or null.
Value* cast_from(const Value* value, DType dtype) {
  const Node* node = made_by(value, {"to", "_to_copy"});
  return node != nullptr && value->type.dtype == dtype ? first_operand(*node) : nullptr;
}

/// The two signed operands of an _int_mm. For a CPU with VNNI, torchao adds 128 to the first and
/// then takes 128 times the sums of the second away again.
std::pair<Value*, Value*> signed_operands(const Value* sums) {
  if (const Node* product = made_by(sums, {"_int_mm"}))
    return {first_operand(*product), tensor_argument(*product, "mat2")};
  const Node* difference = made_by(sums, {"sub"});
  const Node* product = difference ? made_by(first_operand(*difference), {"_int_mm"}) : nullptr;
  if (product == nullptr) return {};
  Value* weight = tensor_argument(*product, "mat2");
  const Node* shift = made_by(cast_from(first_operand(*product), DType::kUInt8), {"add"});
  const Node* times = made_by(tensor_argument(*difference, "other"), {"mul"});
  const Node* total = times ? made_by(first_operand(*times), {"sum"}) : nullptr;
  if (shift == nullptr || total == nullptr || number_argument(*shift, "other") != 128.0 ||
      number_argument(*times, "other") != 128.0 || first_operand(*total) != weight ||
      total->find("dim") == nullptr || *total->find("dim") != Argument(integers({0})) ||
      total->results[0]->type.dtype != DType::kInt32)
    return {};
  return {cast_from(first_operand(*shift), DType::kInt32), weight};
}

std::int64_t output_dim(const Layer& layer) { return layer.kind == Layer::Kind::kMatmul ? 1 : 0; }

class Fuser {
 public:
  Fuser(Model& model, const Method& method)
      : store_(model.store), constants_(find_constants(model, method)) {}

  void fuse(Graph& graph) {
    for (Node* node : std::exchange(graph.nodes, {})) {
      for (Graph* region : regions_of(*node)) fuse(*region);
      GraphBuilder builder{store_, graph.nodes, node->origin};
      const std::optional<Layer> layer = read_product(*node);
      if (!(layer ? fuse(builder, *layer) : fuse_byte_product(builder, *node)))
        graph.nodes.push_back(node);
    }
  }

 private:
  bool is_stored(const Quantized& weight) const {
    const auto is_known = [&](const Argument& argument) {
      if (const auto* number = std::get_if<Expr>(&argument)) return (*number)->op == Op::kConstant;
      const auto* tensor = std::get_if<Value*>(&argument);
      return tensor == nullptr || constants_.contains(*tensor);
    };
    const auto is_plain = [](const Node* view) {
      return has_trait(*view, kPermutes) || is_aten(*view, {"reshape", "view"});
    };
    return constants_.contains(weight.levels) && !constants_.at(weight.levels).is_free &&
           is_known(weight.scale) && is_known(weight.zero_point) &&
           std::ranges::all_of(weight.views, is_plain);
  }

  /// Whether the kernels have a form for the layer, and all that they sum has one scale.
  static bool suits_kernels(const Layer& layer, const Quantized& input, const Quantized& weight) {
    const Shape& shape = layer.weight->type.shape;
    const bool is_convolution = layer.kind == Layer::Kind::kConvolution;
    if (layer.kind == Layer::Kind::kTransposed || (!is_convolution && shape.size() != 2)) {
      return false;
    }
    const std::int64_t axis = output_dim(layer);
    const std::int64_t outputs = shape[axis].hint(), elements = element_count(shape).hint();
    const auto* zero_point = std::get_if<Expr>(&input.zero_point);
    const DType dtype = input.levels->type.dtype;
    return elements > 0 && elements <= outputs * kMaxDepth &&
           (layer.bias == nullptr || layer.bias->type.shape == Shape{outputs}) &&
           (zero_point == nullptr ||
            cast(DType::kInt64, cast(dtype, *zero_point)) == *zero_point) &&
           (input.scope == Quantized::Scope::kTensor ||
            (input.scope == Quantized::Scope::kRow && !is_convolution)) &&
           ((weight.scope == Quantized::Scope::kTensor && outputs <= kMaxGrownElements) ||
            (weight.scope == Quantized::Scope::kChannel && weight.axis == axis));
  }

  bool fuse(GraphBuilder& builder, const Layer& layer) {
    const std::optional<Quantized> input = trace(layer.input), weight = trace(layer.weight);
    if (!input || !weight || !is_stored(*weight) || !suits_kernels(layer, *input, *weight)) {
      return false;
    }
    const Node& old = *layer.node;
    std::vector<NamedArgument> arguments = {{"input", replay_views(builder, *input)},
                                            {"input_scale", input->scale},
                                            {"input_zero_point", input->zero_point}};
    std::ranges::move(weight_arguments(builder, *weight, output_dim(layer)),
                      std::back_inserter(arguments));
    arguments.push_back({"bias", layer.bias != nullptr ? Argument(layer.bias) : Argument()});
    std::string op =
        layer.kind == Layer::Kind::kMatmul ? "ingot.quantized_matmul" : "ingot.quantized_linear";
    if (layer.kind == Layer::Kind::kConvolution) {
      op = old.op.ends_with(".padding") ? "ingot.quantized_convolution.padding"
                                        : "ingot.quantized_convolution";
      for (const char* name : {"stride", "padding", "dilation", "groups"}) {
        arguments.push_back({name, *old.find(name)});
      }
    }
    builder.nodes.push_back(store_.make_node(op, std::move(arguments), old.results, old.origin));
    return true;
  }

  /// For a node that turns the sums of an _int_mm into floats, as the kernel gives them.
  bool fuse_byte_product(GraphBuilder& builder, const Node& node) {
    if (!is_aten(node, {"to", "_to_copy"}) ||
        compute_type(node.results[0]->type.dtype) != DType::kFloat32)
      return false;
    const auto [input, weight] = signed_operands(first_operand(node));
    if (input == nullptr || input->type.dtype != DType::kInt8 ||
        weight->type.dtype != DType::kInt8 || !constants_.contains(weight) ||
        constants_.at(weight).is_free || element_count(weight->type.shape) == 0)
      return false;
    builder.nodes.push_back(store_.make_node(
        "ingot.byte_matmul", {{"self", input}, {"weight", weight}}, node.results, node.origin));
    return true;
  }

  GraphStore& store_;
  Constants constants_;
};

}  // namespace

void fuse_quantized_layers(Model& model) {
  for (Method& method : model.methods) {
    Fuser(model, method).fuse(method.graph);
    remove_dead_code(method);
  }
}

}  // namespace ingot::compiler
