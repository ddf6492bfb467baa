// Depthwise convolution of bytes. Each task widens the piece of the input that it needs into its
// scratch memory, and runs the float32 kernel on that.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/quantized_depthwise.cpp"
#include <ingot/cpu/for_each_target.h>
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace byte_depthwise_detail {

constexpr Index kPieceChannels = 64;
/// A piece stays in L2, and mostly in L1.
constexpr Index kPieceFloats = 16 * 1024;
/// The float32 kernel works at the start of the scratch memory.
constexpr Index kKernelFloats = 4 * kSmallBlockFloats;
/// A window of one panel, with its weights, fits whatever its size.
static_assert(kKernelFloats + kPieceFloats + 2 * kMaxByteWindow * kPanelWidth <=
              kByteDepthwiseFloats);

inline Index reach_of(const Window& window, Index outputs) {
  return (outputs - 1) * window.stride + (window.kernel - 1) * window.dilation + 1;
}

/// Some outputs of a window, over just the inputs that they read.
struct WindowPart {
  Index first_output, first_input;
  Window window;

  WindowPart(const Window& whole, Index begin, Index end)
      : first_output(begin),
        first_input(max(begin * whole.stride - whole.padding, 0)),
        window(whole) {
    const Index start = begin * whole.stride - whole.padding;
    window.output = end - begin;
    window.padding = first_input - start;
    window.input = max(min(start + reach_of(whole, end - begin), whole.input) - first_input, 0);
  }
};

template <typename Byte>
void widen_pixels(const Byte* source, Index pixels, Index stride, Index channels, Vec zero,
                  float* target) {
  for (Index pixel = 0; pixel < pixels; ++pixel, source += stride, target += channels) {
    // What is stored past one pixel gives way to the next.
#pragma GCC unroll 4
    for (Index j = 0; j < channels; j += kLanes)
      store(target + j, load_bytes(source + j, channels - j) - zero);
  }
}

const float* weights_of(const QuantizedDepthwiseConvolution& c, Index left, Index right,
                        float* room) {
  const Index taps = c.height.kernel * c.width.kernel * c.group_inputs;
  for (Index column = left; column < right; column += kLanes) {
    const Vec zero = to_floats(load_integers(c.weight_zero_points + column, right - column));
    const Index first = (column & -kPanelWidth) * taps + column % kPanelWidth;
    for (Index place = first; place < first + taps * kPanelWidth; place += kPanelWidth)
      store(room + place - left * taps, load_bytes(c.weight + place) - zero);
  }
  return room;
}

struct Piece {
  Index image;
  WindowPart height, width;  ///< Whole lines, or a part of one.
  Index left, right;
};

void convolve_piece(const QuantizedDepthwiseConvolution& c, const Piece& piece, float* scratch,
                    Epilogue epilogue) {
  const auto inputs_of = [&](Index outputs) { return outputs / c.group_outputs * c.group_inputs; };
  const Index stride = inputs_of(c.channels), channels = inputs_of(piece.right - piece.left);
  const Index pixels = piece.width.window.input;
  const Vec zero = broadcast(static_cast<float>(c.zero_level));
  float* target = scratch + kKernelFloats;
  for (Index y = 0; y < piece.height.window.input && pixels > 0; ++y, target += pixels * channels) {
    const Index line = piece.image * c.height.input + piece.height.first_input + y;
    const Index first =
        (line * c.width.input + piece.width.first_input) * stride + inputs_of(piece.left);
    if (c.is_unsigned) {
      widen_pixels(static_cast<const std::uint8_t*>(c.input) + first, pixels, stride, channels,
                   zero, target);
    } else {
      widen_pixels(static_cast<const std::int8_t*>(c.input) + first, pixels, stride, channels, zero,
                   target);
    }
  }
  const DepthwiseConvolution part{
      1,
      piece.right - piece.left,
      piece.height.window,
      piece.width.window,
      scratch + kKernelFloats,
      weights_of(c, piece.left, piece.right, scratch + round_up(target - scratch, kPanelWidth)),
      c.group_inputs,
      c.group_outputs};
  const Index first = (piece.image * c.height.output + piece.height.first_output) * c.width.output +
                      piece.width.first_output;
  Context alone(nullptr, reinterpret_cast<std::byte*>(scratch));
  depthwise_convolution(alone, part, [&](const Block& block) {
    epilogue({block.values, block.row_stride, first + block.row_begin, first + block.row_end,
              piece.left + block.column_begin, piece.left + block.column_end});
  });
}

/// How many outputs have their inputs among `room`; at least one.
inline Index outputs_within(const Window& window, Index room) {
  return room >= window.input ? window.output
                              : max((room - reach_of(window, 1)) / window.stride + 1, 1);
}

}  // namespace byte_depthwise_detail

void quantized_depthwise_convolution(Context& context,
                                     const QuantizedDepthwiseConvolution& arguments,
                                     Epilogue epilogue) {
  using namespace byte_depthwise_detail;
  const QuantizedDepthwiseConvolution& c = arguments;
  const Index elements = c.batch * c.height.output * c.width.output * c.channels;
  if (elements == 0) return;
  // Fewer channels leave room for enough lines that few are widened twice.
  const Index tall = min(reach_of(c.height, 8), max(c.height.input, 1)) * max(c.width.input, 1);
  const bool is_wide =
      reach_of(c.height, 1) * reach_of(c.width, 1) * c.group_inputs > kPieceFloats / kPieceChannels;
  const Index most = is_wide ? kPanelWidth : min(kPieceFloats / tall, kPieceChannels);
  const Partition channels = partition(c.channels, kPanelWidth, most);
  const Index room = kPieceFloats / (ceil_div(channels.units(), channels.parts) * kPanelWidth);
  const Partition across =
      partition(c.width.output, 1, outputs_within(c.width, room / reach_of(c.height, 1)));
  const Partition down =
      partition(c.height.output, 1,
                across.parts > 1 ? 1 : outputs_within(c.height, room / max(c.width.input, 1)));
  const auto taps = static_cast<double>(c.height.kernel * c.width.kernel * c.group_inputs);
  run_tasks(context, useful_threads(context, static_cast<double>(elements) * (2 * taps + 16)),
            c.batch * down.parts * across.parts * channels.parts, [&](Index task, float* scratch) {
              const Index group = task % channels.parts, x = task / channels.parts % across.parts;
              const Index band = task / channels.parts / across.parts, y = band % down.parts;
              convolve_piece(c,
                             {band / down.parts,
                              {c.height, down.begin(y), down.begin(y + 1)},
                              {c.width, across.begin(x), across.begin(x + 1)},
                              channels.begin(group),
                              channels.begin(group + 1)},
                             scratch, epilogue);
            });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
