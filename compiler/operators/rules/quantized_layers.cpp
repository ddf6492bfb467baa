// The layers of fuse_quantized_layers and fix_activation_scales. One kernel multiplies their
// integers, and its epilogue brings in the input's zero point and both scales.
#include <ingot/cpu/narrow_arguments.h>

#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/operators/rules/convolution.h"
#include "compiler/operators/rules/elementwise.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

constexpr DType kSumType = DType::kFloat32;

/// The input's scale or zero point for each element of a result, which has a row for each of its.
Tensor input_parameter(Operator& op, std::string_view name, const Shape& shape) {
  if (!op.has(name)) return full(DType::kInt64, shape, integer(0));
  const Tensor values = op.build.reused(op.tensor(name));
  const Shape rows = with(shape, std::ssize(shape) - 1, 1);
  return expand(reshape(values, values.elements() == 1 ? Shape(shape.size(), 1) : rows), shape);
}

/// Lists a calibrated layer in reports.
void note_fixed_scales(Operator& op) {
  if (op.node.find("real_weight") != nullptr)
    choose_precision(op.build, op.tensor("real_weight"), Precision::kInt8, "a convolution");
}

/// The level that a convolution's padding has.
Expr zero_level(Builder& build, const ConvolutionLayer& conv, const Tensor& zero_point) {
  const Expr level = cast(DType::kInt64, zero_point.at(Indices(zero_point.rank())));
  // Only a wider type can hold another number.
  const Expr stored = level->op == Op::kCast ? level->operands[0] : level;
  if (stored.dtype() != conv.input.dtype()) {
    build.require(equal(cast(DType::kInt64, cast(conv.input.dtype(), level)), level),
                  "a convolution's zero point must be one of its input's levels");
  }
  return level;
}

bool suits_depthwise_kernel(const ConvolutionLayer& conv) {
  Sym reach = conv.weight.size(-2);
  for (const Window& window : conv.windows) reach *= (window.kernel - 1) * window.dilation + 1;
  return conv.has_small_groups() && known_le(reach, kMaxByteWindow);
}

Tensor multiply_depthwise(Operator& op, const ConvolutionLayer& conv) {
  Builder& build = op.build;
  note_fixed_scales(op);
  const Shape shape = conv.result_shape();
  const Tensor scale = input_parameter(op, "input_scale", shape),
               scales = op.tensor("weight_scales");
  const Sym inputs = conv.weight.size(-2), depth = element_count(conv.taps()) * inputs;
  const QuantizedDepthwiseConvolution kernel{
      conv.sizes(),
      build.dense(conv.input).reading(),
      build.packed(conv.weight_by_tap(), {Encoding::kPanels, 1, depth, conv.outputs()}),
      build.dense(op.tensor("weight_zero_points")).reading(),
      conv.input.dtype() == DType::kUInt8,
      zero_level(build, conv, input_parameter(op, "input_zero_point", shape)),
      inputs,
      conv.weight.size(-1)};
  return build.kernel(kernel, kSumType, shape, [&](Expr sum, const Indices& index) {
    return conv.add_bias(sum * (cast(kSumType, scale.at(index)) * scales.at({index.back()})),
                         index);
  });
}

/// `shape` has the elements of the convolution's result, with the same last dimension.
Tensor multiply_levels(Operator& op, const ConvolutionLayer& conv, const Shape& shape) {
  Builder& build = op.build;
  const bool is_unsigned = conv.input.dtype() == DType::kUInt8;
  const Tensor scale = input_parameter(op, "input_scale", shape);
  const Tensor zero_point = input_parameter(op, "input_zero_point", shape);
  const Tensor scales = op.tensor("weight_scales"), sums = op.tensor("weight_sums");
  note_fixed_scales(op);
  const Value* zero_points = build.weights().source_of(op.tensor("weight_zero_points"));
  invariant(zero_points != nullptr, "the zero points of a weight must be stored");

  const Sym inputs = conv.weight.size(-2), depth = element_count(conv.taps()) * inputs;
  const Packing packing{Encoding::kQuantizedPanels, conv.groups(),    depth,
                        conv.weight.size(-1),       Precision::kInt8, {zero_points}};
  QuantizedConvolution kernel{conv.sizes(), build.dense(conv.input).reading(),
                              build.packed(conv.weight, packing), is_unsigned};
  if (!std::ranges::all_of(conv.windows, &Window::is_pointwise))
    kernel.padding_level = zero_level(build, conv, zero_point);
  kernel.allows_winograd = build.program().allows_winograd && conv.is_plain_3x3();
  return build.kernel(kernel, kSumType, shape, [&](Expr sum, const Indices& index) {
    const Expr origin = cast(kSumType, zero_point.at(index)) - (is_unsigned ? 128.0 : 0.0);
    const Expr unit = cast(kSumType, scale.at(index)) * scales.at({index.back()});
    if (real_value(origin) != 0) sum = sum - origin * sums.at({index.back()});
    return conv.add_bias(sum * unit, index);
  });
}

/// A pointwise convolution of one line of pixels. `matrix` is [inputs, outputs].
Tensor multiply_rows(Operator& op, const Tensor& matrix) {
  const Tensor input = op.build.dense(op.self()).tensor();
  const Sym rows = element_count(without(input.shape(), input.rank() - 1));
  const ConvolutionLayer conv{reshape(input, {1, rows, matrix.size(0)}),
                              unsqueeze(unsqueeze(matrix, 0), 0),
                              op.build.reused(op.optional_tensor("bias")),
                              {{.input = rows, .output = rows}}};
  return multiply_levels(op, conv, op.shape());
}

/// The node's argument `name`, whose elements go with the channels of its first operand.
Tensor by_channel(Operator& op, std::string_view name) {
  const Tensor values = op.tensor(name);
  const int rank = op.self().rank();
  return expand(reshape(values, with(Shape(rank, 1), op.dim("dim", rank), values.elements())),
                op.self().shape());
}

Tensor to_levels(Operator& op) {
  if (!op.has("inverse_steps")) return op.build.realize(convert(op.self(), DType::kUInt8));
  const Expr steps = op.self().body() * by_channel(op, "inverse_steps").body();
  const Expr level = math("round", steps + cast(kSumType, by_channel(op, "zero_level").body()));
  return op.build.realize({DType::kUInt8, op.self().shape(), [&](const Indices&) {
                             return clamp(level, constant(kSumType, 0), constant(kSumType, 255));
                           }});
}

Tensor from_levels(Operator& op) {
  if (!op.has("steps")) return convert(op.self(), kSumType);
  const Expr steps =
      cast(kSumType, op.self().body()) - cast(kSumType, by_channel(op, "zero_level").body());
  return {kSumType, op.self().shape(),
          [&](const Indices&) { return steps * by_channel(op, "steps").body(); }};
}

}  // namespace

void add_quantized_layer_rules(OperatorTable& table) {
  table.add("ingot::quantized_linear",
            [](Operator& op) { return multiply_rows(op, transpose(op.tensor("weight"), 0, 1)); });
  table.add("ingot::quantized_matmul",
            [](Operator& op) { return multiply_rows(op, op.tensor("weight")); });
  table.add("ingot::quantized_convolution", [](Operator& op) {
    return lower_convolution(op, [&](const ConvolutionLayer& conv) {
      return suits_depthwise_kernel(conv) ? multiply_depthwise(op, conv)
                                          : multiply_levels(op, conv, conv.result_shape());
    });
  });
  table.add("ingot::byte_matmul", [](Operator& op) {
    const Tensor weight = op.tensor("weight");
    const Sym rows = op.self().size(0), k = weight.size(0), n = weight.size(1);
    const QuantizedConvolution kernel{
        {1, 1, k, n, {}, {}, {.input = rows, .output = rows}},
        op.build.dense(op.self()).reading(),
        op.build.packed(weight, {Encoding::kQuantizedPanels, 1, k, n, Precision::kInt8})};
    return op.build.kernel(kernel, op.dtype(), op.shape());
  });
  table.add("ingot::to_levels", to_levels);
  table.add("ingot::from_levels", from_levels);
}

}  // namespace ingot::compiler
