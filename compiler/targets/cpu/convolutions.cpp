// Chooses among the CPU's kernels for a convolution.
#include <ingot/cpu/winograd_matrices.h>
#include <algorithm>
#include "compiler/operators/rules/convolution.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/targets/cpu/kernels.h"

namespace ingot::compiler {
namespace {

/// The transformed weight and its tile, where Winograd's algorithm applies and pays.
std::pair<Buffer*, int> winograd_weight(Builder& build, const ConvolutionLayer& conv,
                                        Precision precision) {
  const auto is_plain_3 = [](const Window& w) {
    return w.kernel == 3 && w.stride == 1 && w.dilation == 1;
  };
  if (!build.program().allows_winograd || is_narrow(precision) || conv.groups() != 1 ||
      conv.windows.size() != 2 || !std::ranges::all_of(conv.windows, is_plain_3))
    return {};
  const Sym inputs = conv.weight.size(-2);
  const int tile =
      winograd_tile(inputs.hint(), conv.outputs().hint(), conv.windows[0].output.hint(),
                    conv.windows[1].output.hint(), conv.batch().hint());
  if (tile == 0) return {};
  const Packing packing{tile == 2 ? Encoding::kWinograd2 : Encoding::kWinograd4, 9, inputs,
                        conv.outputs()};
  return {build.weights().rearranged(widen(conv.weight), packing), tile};
}

Kernel kernel_for(Builder& build, const ConvolutionLayer& conv) {
  const Tensor weight = widen(conv.weight);
  const Sym taps = element_count(conv.taps()), inputs = weight.size(-2), outputs = weight.size(-1);
  const Pointer input = build.dense(widen(conv.input)).reading();
  const Precision precision =
      conv.is_depthwise() ? choose_precision(build, weight, Precision::kFloat32, "depthwise")
                          : choose_precision(build, weight, Precision::kInt8, "a convolution");
  if (conv.is_depthwise() && outputs == 1 && conv.windows.size() <= 2) {
    const Tensor by_tap = permute(weight, dims_moving(weight.rank(), 0, weight.rank() - 1));
    return DepthwiseConvolution{conv.sizes(), input,
                                build.packed(by_tap, {Encoding::kPanels, 1, taps, conv.groups()})};
  }
  if (const auto [transformed, tile] = winograd_weight(build, conv, precision); transformed)
    return WinogradConvolution{conv.sizes(), input, {transformed}, tile};
  Packing packing{Encoding::kPanels, conv.groups(), taps * inputs, outputs};
  if (is_narrow(precision)) packing.precision = precision;
  return Convolution{conv.sizes(), input, build.packed(weight, packing), precision};
}

/// Copies out the patch of each output pixel, and multiplies those by the filters.
Tensor convolve_as_product(Builder& build, const ConvolutionLayer& conv) {
  const Tensor input = build.reused(conv.input);
  const int spatial = std::ssize(conv.windows);
  const Shape pixels = conv.result_shape().without_last(1);
  const Sym groups = conv.groups(), inputs = conv.weight.size(-2), outputs = conv.weight.size(-1);
  const Shape shape = joined(joined(joined({groups}, pixels), conv.taps()), {inputs});
  const Tensor patches(input.dtype(), shape, [&](const Indices& index) {
    const Indices pixel(index.begin() + 1, index.begin() + spatial + 2);
    return conv.padded_input(input, pixel, index.last(spatial + 1), index[0]);
  });
  const Sym depth = element_count(conv.taps()) * inputs;
  const Tensor sums =
      matmul(build, reshape(build.dense(patches).tensor(), {groups, element_count(pixels), depth}),
             reshape(conv.weight, {groups, depth, outputs}));
  const Tensor result = reshape(transpose(sums, 0, 1), conv.result_shape());
  return {input.dtype(), result.shape(),
          [&](const Indices& index) { return conv.add_bias(result.at(index), index); }};
}

}  // namespace

Tensor cpu_convolution(Builder& build, const ConvolutionLayer& conv) {
  if (conv.input.dtype() == DType::kFloat64 && !conv.is_depthwise())
    return convolve_as_product(build, conv);
  if (!suits_kernels(conv.input)) return {};
  return conv.computed_by(build, kernel_for(build, conv), conv.input.dtype());
}

}  // namespace ingot::compiler
