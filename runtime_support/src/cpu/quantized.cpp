// Products of an archive's own 8-bit inputs and weights.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include <cstring>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/quantized.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"
//
#include "cpu/arm_matrices.h"
//
#include "cpu/int8_arithmetic.h"
#include "cpu/integer_winograd.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// In place of scales, a row has the sum of its levels and a column has minus its zero point.
template <typename Steps>
struct QuantizedArithmetic : Int8Arithmetic<Steps> {
  static constexpr Index kDepthUnit = Steps::kLineDepth;

  static INGOT_INLINE Vec finish(Vec sum, const std::byte* row, const std::byte* shifts,
                                 Vec earlier) {
    return fma(load_raw(shifts), broadcast_word(row + Steps::kScale), sum_as_floats<Steps>(sum)) +
           earlier;
  }
};

/// May write a vector's bytes past the runs.
INGOT_INLINE void copy_runs(const std::byte* input, RowRuns runs, const std::byte* input_end,
                            Vec padding, std::byte* row) {
  constexpr Index kStep = sizeof(Vec);
  for (const RowRun run : runs) {
    if (run.offset == RowRun::kPadding) {
      for (Index i = 0; i < run.count; i += kStep) store_raw(row + i, padding);
    } else if (const std::byte* source = input + run.offset;
               input_end - source >= round_up(run.count, kStep)) {
      for (Index i = 0; i < run.count; i += kStep) store_raw(row + i, load_raw(source + i));
    } else {
      std::memcpy(row, source, run.count);
    }
    row += run.count;
  }
}

template <typename Steps>
void pack_levels(const QuantizedConvolution& convolution, const NarrowConvolution& shape,
                 const PackRequest& request) {
  const auto* input = static_cast<const std::byte*>(convolution.input);
  const std::byte* input_end = input + shape.batch * shape.depth.input * shape.height.input *
                                           shape.width.input * shape.input_channels;
  const Bits flip = Bits{} + (convolution.is_unsigned ? 0x80808080U : 0U);
  const auto level = static_cast<std::uint8_t>(convolution.padding_level);
  const Vec padding = from_bits(Bits{} + level * 0x01010101U);
  for_each_patch(shape, request, [&](Index row, Index origin, RowRuns runs) {
    std::byte* packed = request.packed + row * Steps::kRowBytes;
    copy_runs(input + origin, runs, input_end, padding, packed);
    store_raw(packed + request.length, flip);
  });
  // Only now, since a load would wait for the overlapping stores that it spans.
  for (Index row = 0; row < request.rows; ++row) {
    std::byte* packed = request.packed + row * Steps::kRowBytes;
    store_raw(packed + Steps::kScale, spread_row<Steps>(packed, request.length, flip));
  }
}

template <typename Steps>
void convolve_levels(Context& context, const QuantizedConvolution& c,
                     const NarrowConvolution& shape, void (*multiply)(const NarrowStrip&),
                     Epilogue epilogue) {
  multiply_narrow(
      context, {kInt8Layout, kInt8PassDepth, Steps::kRowBytes, kNarrowTileRows, nullptr, multiply},
      product_of(shape), [&](const PackRequest& request) { pack_levels<Steps>(c, shape, request); },
      epilogue);
}

/// Only the padding, and pixels near the end of the input, need copies.
float find_levels(const QuantizedConvolution& c, ByteTile& tile) {
  const Index channels = c.input_channels, room = round_up(channels, kLineBytes);
  const Index end = c.batch * c.height.input * c.width.input * channels;
  std::memset(tile.room, static_cast<std::uint8_t>(c.padding_level), room);
  for (int i = 0; i < kTilePixels; ++i) {
    const Index offset = tile.places[i] * channels;
    tile.pixels[i] = offset < 0 ? tile.room : static_cast<const std::byte*>(c.input) + offset;
    if (offset < 0 || offset + room <= end) continue;
    std::memcpy(tile.room + (i + 1) * room, tile.pixels[i], channels);
    tile.pixels[i] = tile.room + (i + 1) * room;
  }
  return 1;
}

}  // namespace

void quantized_convolution(Context& context, const QuantizedConvolution& arguments,
                           Epilogue epilogue) {
  const QuantizedConvolution& c = arguments;
  NarrowConvolution shape{c.batch,  c.groups, c.input_channels, c.output_channels, c.depth,
                          c.height, c.width,  nullptr,          c.weight};
  shape.allows_winograd = c.allows_winograd;
  const ByteSource source = c.is_unsigned ? ByteSource::kUnsignedLevels : ByteSource::kSignedLevels;
  if (takes_integer_winograd(shape, source)) {
    integer_winograd(
        context, shape, source, [&](ByteTile& tile) { return find_levels(c, tile); }, epilogue);
  } else if (has_int8_dot_products()) {
    convolve_levels<DotProductSteps>(
        context, c, shape, multiply_by_dot_products<QuantizedArithmetic<DotProductSteps> >,
        epilogue);
  } else {
    convolve_levels<PlainSteps>(context, c, shape,
                                multiply_narrow_strip<QuantizedArithmetic<PlainSteps> >, epilogue);
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
