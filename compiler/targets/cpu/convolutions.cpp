// Chooses among the CPU's kernels for a convolution.
#include <ingot/cpu/winograd_matrices.h>
#include <algorithm>
#include "compiler/operators/rules/convolution.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/targets/cpu/dequantized.h"
#include "compiler/targets/cpu/kernels.h"
#include "compiler/targets/cpu/narrow_costs.h"

namespace ingot::compiler {
namespace {

/// The tile of Winograd's algorithm over the last two dimensions, or zero unless that applies and
/// pays. The taps along a third dimension count as channels.
int winograd_tile_of(Builder& build, const ConvolutionLayer& conv) {
  if (!build.program().allows_winograd || !conv.is_plain_3x3() ||
      build.weights().source_of(widen(conv.weight)) == nullptr)
    return 0;
  const ConvolutionSizes sizes = conv.sizes();
  return winograd_tile(sizes.patch().hint() / 9, conv.outputs().hint(), sizes.height->output.hint(),
                       sizes.width.output.hint(),
                       (conv.batch() * sizes.depth.value_or(Window()).output).hint());
}

/// A convolution of two dimensions, with an image for each plane of the result of `conv`.
ConvolutionLayer by_planes(Builder& build, const ConvolutionLayer& conv) {
  const Window& depth = conv.windows[0];
  const Tensor input = build.reused(conv.input);
  const Sym height = input.size(2), width = input.size(3), channels = input.size(4);
  const Shape shape = {conv.batch(), depth.output, height, width, depth.kernel, channels};
  const Tensor stacked(input.dtype(), shape, [&](const Indices& index) {
    const Sym plane = index[1] * depth.stride + index[4] * depth.dilation - depth.padding;
    return branch(is_inside(plane, depth.input),
                  input.at({index[0], plane, index[2], index[3], index[5]}),
                  constant(DType::kFloat32, 0));
  });
  return {reshape(build.dense(widen(stacked)).tensor(),
                  {conv.batch() * depth.output, height, width, depth.kernel * channels}),
          reshape(permute(conv.weight, {0, 2, 3, 1, 4, 5}),
                  {1, 3, 3, depth.kernel * channels, conv.outputs()}),
          {},
          {conv.windows[1], conv.windows[2]}};
}

Kernel winograd_kernel(Builder& build, const ConvolutionLayer& conv, int tile) {
  if (conv.windows.size() == 3) return winograd_kernel(build, by_planes(build, conv), tile);
  const auto weight_for = [&](int size) {
    return build.packed(widen(conv.weight),
                        {size == 2 ? Encoding::kWinograd2 : Encoding::kWinograd4, 9,
                         conv.weight.size(-2), conv.outputs()});
  };
  WinogradConvolution kernel{conv.sizes(), build.dense(widen(conv.input)).reading(),
                             weight_for(tile), tile};
  // Where the sizes that a call is likely to have ask for either tile, it gets both.
  for (const bool is_small : {true, false}) {
    const auto likely = [&](Sym size, std::int64_t small, std::int64_t large) {
      return std::clamp(is_small ? small : large, size.range().min, size.range().max);
    };
    const auto side = [&](int dim) {
      const Sym size = conv.windows[dim].output;
      return likely(size, size.hint() * 3 / 4, size.hint());
    };
    const int other = winograd_tile(conv.weight.size(-2).hint(), conv.outputs().hint(), side(0),
                                    side(1), likely(conv.batch(), 1, 32));
    if (other != 0 && other != tile) kernel.other_weight = weight_for(other);
  }
  return kernel;
}

/// Whether Winograd's algorithm along the only dimension applies and pays.
bool suits_winograd_line(Builder& build, const ConvolutionLayer& conv) {
  const Window& window = conv.windows[0];
  const std::int64_t pixels =
      window.output.constant() ? window.output.hint() : window.output.range().max;
  return build.program().allows_winograd && conv.windows.size() == 1 && conv.groups() == 1 &&
         window.stride == 1 &&
         repays_winograd_line(window.kernel.hint(), conv.weight.size(-2).hint(),
                              conv.outputs().hint(),
                              pixels < 4 * window.dilation.hint() ? 0 : pixels);
}

Precision precision_for(Builder& build, const ConvolutionLayer& conv, bool suits_winograd) {
  const Tensor weight = widen(conv.weight);
  if (conv.is_depthwise() || conv.has_small_groups())
    return choose_precision(build, weight, Precision::kFloat32,
                            conv.is_depthwise() ? "depthwise" : "small groups");
  const Sym inputs = weight.size(-2), outputs = weight.size(-1), taps = element_count(conv.taps());
  const Sym pixels = element_count(conv.result_shape().without_last(1));
  const auto pays = [&](Precision narrow) {
    if (build.target().saves_memory) return shrinks_weight(narrow, taps * inputs);
    if (suits_winograd)
      return conv.windows.size() == 2 && repays_narrow_winograd(narrow, inputs, outputs);
    // Along a line, float32 halves the multiplications, and each short run of a patch is slow to
    // copy.
    if (!is_integer(narrow) && suits_winograd_line(build, conv)) return false;
    return (known_le(kPanelWidth, inputs) || known_le(256, outputs)) &&
           repays_narrow_product(narrow, pixels, taps * inputs, outputs);
  };
  return choose_paying_precision(build, weight, pays, Precision::kInt8, "a convolution");
}

Kernel kernel_for(Builder& build, const ConvolutionLayer& conv) {
  const Tensor weight = widen(conv.weight);
  const Sym taps = element_count(conv.taps()), inputs = weight.size(-2), outputs = weight.size(-1);
  const int tile = winograd_tile_of(build, conv);
  const Precision precision = precision_for(build, conv, tile != 0);
  if (tile != 0 && !is_narrow(precision)) return winograd_kernel(build, conv, tile);
  const Pointer input = build.dense(widen(conv.input)).reading();
  if (conv.has_small_groups()) {
    return DepthwiseConvolution{conv.sizes(), input,
                                build.packed(widen(conv.weight_by_tap()),
                                             {Encoding::kPanels, 1, taps * inputs, conv.outputs()}),
                                inputs, outputs};
  }
  if (const auto levels = stored_levels(build, weight, conv.groups(), taps * inputs, outputs)) {
    return Convolution{.sizes = conv.sizes(),
                       .input = input,
                       .weight = levels->codes,
                       .precision = levels->precision,
                       .factors = levels->factors};
  }
  Packing packing{Encoding::kPanels, conv.groups(), taps * inputs, outputs};
  if (is_narrow(precision)) packing.precision = precision;
  Convolution kernel{conv.sizes(), input, build.packed(weight, packing), precision};
  if (is_narrow(precision)) {
    kernel.keeps_input = keeps_input(build, conv.input, weight);
    kernel.allows_winograd = build.program().allows_winograd && conv.is_plain_3x3();
  } else if (suits_winograd_line(build, conv)) {
    Buffer* entry =
        build.weights().rearranged(weight, {{Encoding::kWinogradLine, taps, inputs, outputs}});
    if (entry != nullptr) kernel.line_weight = {entry};
  }
  // Each tap is copied by itself, which takes long if it has few channels.
  if (!kernel.line_weight && precision <= Precision::kFloat16 && known_le(2 * kPanelWidth, inputs))
    kernel.pair_sums =
        pair_sums_of(build, weight, packing, element_count(conv.result_shape().without_last(1)));
  return kernel;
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
