// Depthwise convolution: vectors run across channels, and a strip of neighbouring output pixels
// stays in registers so that each input is loaded once for each kernel row. Where a group has
// several channels, a permutation brings each of its inputs in turn to all of its lanes.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/depthwise_convolution.cpp"
#include <ingot/cpu/for_each_target.h>
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// Eight sums, seven weights and an input fill 16 registers. Below five sums, latency sets the
/// pace.
constexpr int kMinStrip = 5;

INGOT_INLINE Index input_channels(const DepthwiseConvolution& c) {
  return (c.channels >> __builtin_ctzll(c.group_outputs)) * c.group_inputs;
}

/// Where the lanes of a vector of output channels find one input of their groups.
struct GroupInput {
  Index first;  ///< The vector of input channels to load.
  Mask lanes;
};

INGOT_INLINE GroupInput group_input(const DepthwiseConvolution& c, Index channel, Index input) {
  const int shift = __builtin_ctzll(c.group_outputs);
  const Index wanted = (channel >> shift) * c.group_inputs + input;
  const Mask groups = lane_numbers(LaneSequence{}) >> shift << __builtin_ctzll(c.group_inputs);
  return {wanted & -kLanes, groups + static_cast<std::int32_t>(wanted & (kLanes - 1))};
}

/// Below 5 MiB, the input is near enough that prefetching costs more than it saves.
bool is_prefetched(const DepthwiseConvolution& c) {
  return c.group_outputs == 1 && c.batch * c.height.input * c.width.input * c.channels >= Index{5}
                                                                                              << 18;
}

/// Up to kMaxStrip neighbouring output pixels, with the kernel rows that fall inside the input.
struct PixelStrip {
  const float* input;   ///< The start of the input row under the first of those kernel rows.
  const float* weight;  ///< That kernel row in the first panel.
  Index kernel_rows;
  Index x;  ///< The input column under the first tap of the first pixel; negative in the padding.
  float* sums;  ///< Room for kMaxStrip pixels, whatever the strip's real length.
  Index sums_stride;
  Index channel_begin, channel_end;
  /// What to prefetch, if not zero: the strip's place in the destination, and in the input rows
  /// that the next output row adds. They are integers since they may lie past those tensors.
  std::uintptr_t destination, next_input;
};

/// A line of each of kCount pixels.
template <int kCount>
INGOT_INLINE void prefetch_pixels(std::uintptr_t first, Index channel, Index pixel_stride) {
  std::uintptr_t address = first + channel * sizeof(float);
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i, address += pixel_stride * sizeof(float)) prefetch_line(address);
}

INGOT_INLINE const float* channel_weights(const DepthwiseConvolution& convolution,
                                          const PixelStrip& strip, Index channel) {
  const Index taps =
      convolution.height.kernel * convolution.width.kernel * convolution.group_inputs;
  return strip.weight + (channel & -kPanelWidth) * taps + (channel & (kPanelWidth - 1));
}

template <int kPixels>
INGOT_INLINE void store_sums(const Vec (&sums)[kPixels], const PixelStrip& strip, Index channel) {
  float* target = strip.sums + channel - strip.channel_begin;
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i, target += strip.sums_stride) store(target, sums[i]);
}

/// For any window, and the only version that never reads past the last channel.
template <bool kGrouped>
INGOT_INLINE void convolve_any_strip(const DepthwiseConvolution& convolution,
                                     const PixelStrip& strip) {
  const Window width = convolution.width;
  const Index channels = input_channels(convolution);
  const Index inputs = kGrouped ? convolution.group_inputs : 1;
  const Index row_step = convolution.height.dilation * width.input * channels;
  for (Index channel = strip.channel_begin; channel < strip.channel_end; channel += kLanes) {
    Vec sums[kMaxStrip] = {};
    for (Index member = 0; member < inputs; ++member) {
      const GroupInput source = group_input(convolution, channel, member);
      const float* weight = channel_weights(convolution, strip, channel) + member * kPanelWidth;
      for (Index row = 0; row < strip.kernel_rows; ++row) {
        const float* input = strip.input + row * row_step + source.first;
        for (Index tap = 0; tap < width.kernel; ++tap, weight += inputs * kPanelWidth) {
          Index x = strip.x + tap * width.dilation;
#pragma GCC unroll 8
          for (int i = 0; i < kMaxStrip; ++i, x += width.stride) {
            if (static_cast<std::uint64_t>(x) >= static_cast<std::uint64_t>(width.input)) continue;
            const Vec value = load(input + x * channels, channels - source.first);
            sums[i] = fma(kGrouped ? permute(value, source.lanes) : value, load(weight), sums[i]);
          }
        }
      }
    }
    store_sums(sums, strip, channel);
  }
}

/// For an undilated width. It loads whole vectors, and so may read into the next pixel.
template <bool kGrouped, int kTaps, int kStride, int kPixels>
INGOT_INLINE void convolve_strip(const DepthwiseConvolution& convolution, const PixelStrip& strip) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const Index channels = input_channels(convolution);
  const Index inputs = kGrouped ? convolution.group_inputs : 1;
  const Index row_step = convolution.height.dilation * convolution.width.input * channels;
  // Bit i says whether column i of the strip's input lies inside the image.
  const auto columns_before = [&](Index x) {
    return x <= strip.x ? 0U : x - strip.x >= kColumns ? ~0U : (1U << (x - strip.x)) - 1;
  };
  const std::uint32_t inside = columns_before(convolution.width.input) & ~columns_before(0);
  for (Index channel = strip.channel_begin; channel < strip.channel_end; channel += kLanes) {
    if (strip.next_input != 0 && channel % kPanelWidth == 0) {
      for (int row = 0; row < kStride; ++row) {
        prefetch_pixels<kPixels * kStride>(strip.next_input, channel + row * row_step, channels);
      }
    }
    if (strip.destination != 0 && channel % kPanelWidth == 0) {
      prefetch_pixels<kPixels>(strip.destination, channel, convolution.destination.row_stride);
    }
    Vec sums[kPixels] = {};
    for (Index member = 0; member < inputs; ++member) {
      const GroupInput source =
          kGrouped ? group_input(convolution, channel, member) : GroupInput{channel, {}};
      const float* weight = channel_weights(convolution, strip, channel) + member * kPanelWidth;
      Index row_offset = max(strip.x, 0) * channels + source.first;
      for (Index row = strip.kernel_rows; row > 0; --row) {
        Vec weights[kTaps];
#pragma GCC unroll 8
        for (int tap = 0; tap < kTaps; ++tap)
          weights[tap] = load(weight + tap * inputs * kPanelWidth);
        const float* input = strip.input + row_offset;
#pragma GCC unroll 32
        for (int column = 0; column < kColumns; ++column) {
          if (__builtin_expect((inside >> column & 1) == 0, 0)) continue;
          const Vec value = kGrouped ? permute(load(input), source.lanes) : load(input);
          input += channels;
#pragma GCC unroll 8
          for (int i = 0; i < kPixels; ++i) {
            const int tap = column - i * kStride;
            if (tap >= 0 && tap < kTaps) sums[i] = pinned_fma(value, weights[tap], sums[i]);
          }
        }
        weight += kTaps * inputs * kPanelWidth;
        row_offset += row_step;
      }
    }
    store_sums(sums, strip, channel);
  }
}

/// Computes `pixels` output pixels from the strip's first on. No taps stands for any window.
template <bool kGrouped, int kTaps, int kStride, int kPixels>
void convolve_strips(const DepthwiseConvolution& convolution, const PixelStrip& first,
                     Index pixels) {
  PixelStrip strip = first;
  for (; pixels > 0; pixels -= kPixels) {
    if constexpr (kTaps == 0) {
      convolve_any_strip<kGrouped>(convolution, strip);
    } else {
      convolve_strip<kGrouped, kTaps, kStride, kPixels>(convolution, strip);
    }
    strip.x += kPixels * convolution.width.stride;
    strip.sums += kPixels * strip.sums_stride;
    if (strip.next_input != 0) {
      strip.next_input += kPixels * kStride * convolution.channels * sizeof(float);
    }
    if (strip.destination != 0) {
      strip.destination += kPixels * convolution.destination.row_stride * sizeof(float);
    }
  }
}

struct PixelStripKernel {
  void (*convolve)(const DepthwiseConvolution&, const PixelStrip&, Index pixels);
  Index pixels;
};

template <bool kGrouped, int kTaps, int kStride, int kPixels = kMinStrip>
PixelStripKernel kernel_for_pixels(Index pixels) {
  if constexpr (kPixels < kMaxStrip) {
    if (pixels > kPixels) return kernel_for_pixels<kGrouped, kTaps, kStride, kPixels + 1>(pixels);
  }
  return {&convolve_strips<kGrouped, kTaps, kStride, kPixels>, kPixels};
}

PixelStripKernel kernel_for_any_window(const DepthwiseConvolution& convolution) {
  return {convolution.group_outputs > 1 ? &convolve_strips<true, 0, 0, kMaxStrip>
                                        : &convolve_strips<false, 0, 0, kMaxStrip>,
          kMaxStrip};
}

PixelStripKernel choose_kernel(const DepthwiseConvolution& convolution) {
  const Window& width = convolution.width;
  const Index pixels = ceil_div(width.output, ceil_div(width.output, kMaxStrip));
  const auto is = [&](Index taps, Index stride) {
    return width.dilation == 1 && width.kernel == taps && width.stride == stride;
  };
  if (convolution.group_outputs > 1) {
    if (is(3, 1)) return kernel_for_pixels<true, 3, 1>(pixels);
    if (is(3, 2)) return kernel_for_pixels<true, 3, 2>(pixels);
    return kernel_for_any_window(convolution);
  }
  if (is(3, 1)) return kernel_for_pixels<false, 3, 1>(pixels);
  if (is(5, 1)) return kernel_for_pixels<false, 5, 1>(pixels);
  if (is(7, 1)) return kernel_for_pixels<false, 7, 1>(pixels);
  if (is(3, 2)) return kernel_for_pixels<false, 3, 2>(pixels);
  if (is(5, 2)) return kernel_for_pixels<false, 5, 2>(pixels);
  return kernel_for_any_window(convolution);
}

/// Computes output columns [begin, end) of one output row. `strip` comes with its sums and
/// channels.
INGOT_INLINE void convolve_row(const DepthwiseConvolution& convolution,
                               const PixelStripKernel& kernel, Index image, Index output_y,
                               Index begin, Index end, PixelStrip strip) {
  const Window& height = convolution.height;
  const Window& width = convolution.width;
  Index y = output_y * height.stride - height.padding;
  Index first_tap = 0;
  for (; first_tap < height.kernel && y < 0; ++first_tap) y += height.dilation;
  strip.kernel_rows = height.kernel - first_tap;
  const auto last_y = [&] { return y + (strip.kernel_rows - 1) * height.dilation; };
  while (strip.kernel_rows > 0 && last_y() >= height.input) --strip.kernel_rows;

  const Index row_floats = width.input * input_channels(convolution);
  strip.input = convolution.input;
  if (strip.kernel_rows > 0) strip.input += (image * height.input + y) * row_floats;
  strip.weight =
      convolution.weight + first_tap * width.kernel * convolution.group_inputs * kPanelWidth;
  // Near the end of the input, a ragged last vector has no next pixel to read into.
  const Index floats_after =
      ((convolution.batch - image) * height.input - last_y() - 1) * row_floats;
  const Index at_risk = convolution.group_inputs == convolution.group_outputs
                            ? strip.channel_end % kLanes
                            : strip.channel_end - strip.channel_begin;
  const Index ragged = floats_after < kLanes ? at_risk : 0;
  strip.x = begin * width.stride - width.padding;
  if (is_prefetched(convolution)) {
    const Index ahead = (image * height.input + last_y() + 1) * row_floats +
                        (strip.x + width.kernel - width.stride) * convolution.channels;
    strip.next_input = reinterpret_cast<std::uintptr_t>(convolution.input) + ahead * sizeof(float);
  }
  strip.channel_end -= ragged;
  kernel.convolve(convolution, strip, end - begin);
  if (ragged == 0) return;
  strip.sums += strip.channel_end - strip.channel_begin;
  strip.channel_begin = strip.channel_end;
  strip.channel_end += ragged;
  kernel_for_any_window(convolution).convolve(convolution, strip, end - begin);
}

/// Strips go in order, so whatever one writes past its row's end is overwritten by the next.
void compute_block(const DepthwiseConvolution& convolution, const PixelStripKernel& kernel,
                   const Block& block, float* scratch) {
  const Index width = convolution.width.output;
  Index x = block.row_begin % width;
  Index y = block.row_begin / width % convolution.height.output;
  Index image = block.row_begin / width / convolution.height.output;
  const Destination destination =
      is_prefetched(convolution) ? convolution.destination : Destination{};
  PixelStrip strip{};
  strip.sums_stride = block.row_stride;
  strip.channel_begin = block.column_begin;
  strip.channel_end = block.column_end;
  for (Index pixel = block.row_begin; pixel < block.row_end; pixel += width - x, x = 0) {
    strip.sums = scratch + (pixel - block.row_begin) * block.row_stride;
    if (destination.values != nullptr) {
      strip.destination =
          reinterpret_cast<std::uintptr_t>(destination.values + pixel * destination.row_stride);
    }
    convolve_row(convolution, kernel, image, y, x, min(width, x + block.row_end - pixel), strip);
    if (++y == convolution.height.output) {
      y = 0;
      ++image;
    }
  }
}

}  // namespace

void depthwise_convolution(Context& context, const DepthwiseConvolution& arguments,
                           Epilogue epilogue) {
  const Index width = arguments.width.output;
  const Index lines = arguments.batch * arguments.height.output;
  if (lines * width == 0 || arguments.channels == 0) return;
  const PixelStripKernel kernel = choose_kernel(arguments);
  const Partition channels = partition(arguments.channels, kPanelWidth, kMaxBlockChannels);
  const Index row_stride = ceil_div(channels.units(), channels.parts) * kPanelWidth;
  // A block is several whole rows of output pixels, or some strips of one.
  const Index block_pixels = kSmallBlockFloats / row_stride;
  const Partition across = partition(width, kernel.pixels, block_pixels);
  const Partition down = partition(lines, 1, block_pixels / width);

  // With so little reuse, a multiply-add takes twice as long as in a matrix product.
  const auto taps = static_cast<double>(arguments.height.kernel * arguments.width.kernel *
                                        arguments.group_inputs);
  const auto elements = static_cast<double>(lines * width * arguments.channels);
  const Index threads = useful_threads(context, elements * (2 * taps + 16));
  const Index tasks = down.parts * across.parts * channels.parts;
  run_tasks(context, threads, tasks, [&](Index task, float* scratch) {
    const Index group = task % channels.parts;
    const Index piece = task / channels.parts % across.parts;
    const Index band = task / channels.parts / across.parts;
    const Block block{scratch,
                      row_stride,
                      down.begin(band) * width + across.begin(piece),
                      (down.begin(band + 1) - 1) * width + across.begin(piece + 1),
                      channels.begin(group),
                      channels.begin(group + 1)};
    compute_block(arguments, kernel, block, scratch);
    epilogue(block);
  });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
