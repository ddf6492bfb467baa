// The layers of fuse_quantized_layers. One kernel multiplies their integers, and its epilogue
// brings in the input's zero point and both scales.
#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/operators/rules/convolution.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

constexpr DType kFloat = DType::kFloat32;

/// The input's scale or zero point for each element of a result, which has a row for each of its.
Tensor input_parameter(Operator& op, std::string_view name, const Shape& shape) {
  if (!op.has(name)) return full(DType::kInt64, shape, integer(0));
  const Tensor values = op.build.reused(op.tensor(name));
  const Shape rows = with(shape, std::ssize(shape) - 1, 1);
  return expand(reshape(values, values.elements() == 1 ? Shape(shape.size(), 1) : rows), shape);
}

/// `shape` has the elements of the convolution's result, with the same last dimension.
Tensor multiply_levels(Operator& op, const ConvolutionLayer& conv, const Shape& shape) {
  Builder& build = op.build;
  const bool is_unsigned = conv.input.dtype() == DType::kUInt8;
  const Tensor scale = input_parameter(op, "input_scale", shape);
  const Tensor zero_point = input_parameter(op, "input_zero_point", shape);
  const Tensor scales = op.tensor("weight_scales"), sums = op.tensor("weight_sums");
  const Value* zero_points = build.weights().source_of(op.tensor("weight_zero_points"));
  invariant(zero_points != nullptr, "the zero points of a weight must be stored");

  const Sym inputs = conv.weight.size(-2), depth = element_count(conv.taps()) * inputs;
  const Packing packing{Encoding::kQuantizedPanels, conv.groups(),    depth,
                        conv.weight.size(-1),       Precision::kInt8, {zero_points}};
  QuantizedConvolution kernel{conv.sizes(), build.dense(conv.input).reading(),
                              build.packed(conv.weight, packing), is_unsigned};
  if (!std::ranges::all_of(conv.windows, &Window::is_pointwise)) {
    const Expr level = cast(DType::kInt64, zero_point.at(Indices(shape.size())));
    build.require(equal(cast(DType::kInt64, cast(conv.input.dtype(), level)), level),
                  "a convolution's zero point must be one of its input's levels");
    kernel.padding_level = level;
  }
  return build.kernel(kernel, kFloat, shape, [&](Expr sum, const Indices& index) {
    const Expr origin = cast(kFloat, zero_point.at(index)) - (is_unsigned ? 128.0 : 0.0);
    const Expr unit = cast(kFloat, scale.at(index)) * scales.at({index.back()});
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

}  // namespace

void add_quantized_layer_rules(OperatorTable& table) {
  table.add("ingot::quantized_linear",
            [](Operator& op) { return multiply_rows(op, transpose(op.tensor("weight"), 0, 1)); });
  table.add("ingot::quantized_matmul",
            [](Operator& op) { return multiply_rows(op, op.tensor("weight")); });
  table.add("ingot::quantized_convolution", [](Operator& op) {
    return lower_convolution(op, [&](const ConvolutionLayer& conv) {
      return multiply_levels(op, conv, conv.result_shape());
    });
  });
}

}  // namespace ingot::compiler
