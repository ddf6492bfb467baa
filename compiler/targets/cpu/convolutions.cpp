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

}  // namespace

Tensor cpu_convolution(Builder& build, const ConvolutionLayer& conv) {
  if (!suits_kernels(conv.input)) return {};
  return conv.computed_by(build, kernel_for(build, conv), conv.input.dtype());
}

}  // namespace ingot::compiler
