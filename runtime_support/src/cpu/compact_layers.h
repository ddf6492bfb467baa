// How the compact kernels walk over a layer: a pixel or two at a time, with no plan.
#ifndef INGOT_SRC_CPU_COMPACT_LAYERS_H
#define INGOT_SRC_CPU_COMPACT_LAYERS_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/kernel_arguments.h>

#include <cstddef>

// Cortex-M4, M7, M33 and M55 have instructions on pairs of 16-bit numbers.
#ifndef INGOT_WITH_DSP
#ifdef __ARM_FEATURE_SIMD32
#define INGOT_WITH_DSP 1
#else
#define INGOT_WITH_DSP 0
#endif
#endif

namespace ingot::INGOT_ABI::compact {

/// The scratch memory starts with the sums of a block, which has up to two rows of these.
constexpr Index kColumns = 64;

template <typename Layer>
Index pixels_of(const Layer& c) {
  return c.batch * c.depth.output * c.height.output * c.width.output;
}

template <typename Layer>
Index patch_size(const Layer& c) {
  return c.depth.kernel * c.height.kernel * c.width.kernel * (c.input_channels / c.groups);
}

/// Calls `visit(position)` for each tap of a window, with -1 in the padding.
template <typename Visit>
void for_each_position(const Window& window, Index output, const Visit& visit) {
  Index position = output * window.stride - window.padding;
  for (Index tap = 0; tap < window.kernel; ++tap, position += window.dilation)
    visit(position >= 0 && position < window.input ? position : -1);
}

/// Calls `visit(pixel)` with the number of the input pixel under each tap of an output pixel, or
/// -1.
template <typename Visit>
void for_each_tap(const Window& depth, const Window& height, const Window& width, Index pixel,
                  const Visit& visit) {
  const Index line = pixel / width.output, plane = line / height.output;
  for_each_position(depth, plane % depth.output, [&](Index z) {
    for_each_position(height, line % height.output, [&](Index y) {
      const Index start =
          ((plane / depth.output * depth.input + z) * height.input + y) * width.input;
      for_each_position(width, pixel % width.output,
                        [&](Index x) { visit((x | y | z) < 0 ? -1 : start + x); });
    });
  });
}

/// Copies what one group of a convolution sees from one output pixel.
template <typename Layer, typename Element>
void gather_patch(const Layer& c, Index pixel, Index group, Element padding, Element* patch) {
  const Index channels = c.input_channels / c.groups;
  const Element* input = static_cast<const Element*>(c.input) + group * channels;
  for_each_tap(c.depth, c.height, c.width, pixel, [&](Index source) {
    if (source < 0) {
      for (Index i = 0; i < channels; ++i) patch[i] = padding;
    } else if (channels == 1) {
      *patch = input[source * c.input_channels];
    } else {
      __builtin_memcpy(patch, input + source * c.input_channels, channels * sizeof(Element));
    }
    patch += channels;
  });
}

/// Where a tap's first channel lies in the input, and its row in a panel of the weight.
struct Tap {
  Index input, weight;
};

/// The taps of one output pixel that are not padding.
struct Taps {
  const Tap* first;
  const Tap* last;

  const Tap* begin() const { return first; }
  const Tap* end() const { return last; }
};

/// Where a depthwise convolution has the first weight of a channel.
template <typename Layer>
Index first_weight(const Layer& c, Index channel) {
  return (channel & -kPanelWidth) * c.height.kernel * c.width.kernel * c.group_inputs +
         (channel & (kPanelWidth - 1));
}

}  // namespace ingot::INGOT_ABI::compact

namespace ingot::INGOT_ABI {

constexpr Index kCompactSumsBytes = 2 * compact::kColumns * sizeof(float);

template <typename Element>
Element* past_compact_sums(const Context& context) {
  return reinterpret_cast<Element*>(context.scratch(0) + 2 * compact::kColumns);
}

/// Has `convolve(taps, left, right, sums)` compute some channels of each output pixel.
template <typename Layer, typename Convolve>
void walk_depthwise(Context& context, const Layer& c, const Convolve& convolve, Epilogue epilogue) {
  using compact::kColumns;
  const Index stride = c.channels / c.group_outputs * c.group_inputs;
  float* sums = context.scratch(0);
  auto* const first = past_compact_sums<compact::Tap>(context);
  for (Index pixel = 0; pixel < c.batch * c.height.output * c.width.output; ++pixel) {
    compact::Tap* last = first;
    Index weight = 0;
    compact::for_each_tap({}, c.height, c.width, pixel, [&](Index source) {
      if (source >= 0) *last++ = {source * stride, weight};
      weight += c.group_inputs * kPanelWidth;
    });
    for (Index left = 0; left < c.channels; left += kColumns) {
      const Index right = min(left + kColumns, c.channels);
      convolve(compact::Taps{first, last}, left, right, sums);
      for (Index spare = right; spare % kPanelWidth != 0; ++spare) sums[spare - left] = 0;
      epilogue({sums, kColumns, pixel, pixel + 1, left, right});
    }
  }
}

}  // namespace ingot::INGOT_ABI

#endif
