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

/// Copies some rows' runs to their first planes. May write a vector's bytes past the runs.
void copy_patches(const std::byte* input, const std::byte* input_end, const Patches& patches,
                  Vec padding, std::byte* first, Index row_bytes) {
  constexpr Index kStep = sizeof(Vec);
  const Index rows = patches.rows, step = patches.step;
  for (const RowRun run : patches.runs) {
    std::byte* row = first;
    first += run.count;
    if (run.offset == RowRun::kPadding) {
      for (Index i = 0; i < rows; ++i, row += row_bytes) {
        for (Index j = 0; j < run.count; j += kStep) store_raw(row + j, padding);
      }
      continue;
    }
    for (Index i = 0; i < rows; ++i, row += row_bytes) {
      const std::byte* source = input + (patches.origin + run.offset + i * step);
      if (input_end - source >= round_up(run.count, kStep)) {
        for (Index j = 0; j < run.count; j += kStep) store_raw(row + j, load_raw(source + j));
      } else {
        std::memcpy(row, source, run.count);
      }
    }
  }
}

/// Packs rows of `length` levels, which lie `step` apart and may be read in whole vectors. They
/// become signed when `flip` is applied.
template <typename Steps>
void spread_levels(const std::byte* levels, Index step, Index rows, Index length, Bits flip,
                   std::byte* packed) {
  using Bytes = std::int8_t __attribute__((vector_size(sizeof(Vec))));
  const Index last = max(length - 1, 0) & -Index{sizeof(Vec)};
  const auto places =
      reinterpret_cast<Bytes>(lane_numbers(LaneSequence{}) * 0x04040404 + 0x03020100);
  const auto in_row = reinterpret_cast<Bits>(places < static_cast<std::int8_t>(length - last));
  // Short rows would spend most of their time on a sum across lanes, so they share that.
  for (Index done = 0; done < rows; done += kLanes) {
    const Index count = min(rows - done, kLanes);
    Vec totals[kLanes];
    std::byte* row = packed;
    for (Index i = 0; i < count; ++i, levels += step, row += Steps::kRowBytes) {
      Vec total = spread_bytes<Steps>((to_bits(load_raw(levels + last)) ^ flip) & in_row,
                                      row + last, Vec{});
      for (Index depth = 0; depth < last; depth += sizeof(Vec))
        total = spread_bytes<Steps>(to_bits(load_raw(levels + depth)) ^ flip, row + depth, total);
      totals[i] = sum_as_floats<Steps>(total);
    }
    for (Index i = count; i < kLanes; ++i) totals[i] = pin(Vec{});
    float sums[kLanes];
    store(sums, fold_each<LaneFold::kSum>(totals));
    for (Index i = 0; i < count; ++i, packed += Steps::kRowBytes) {
      note_start<Steps>(packed, sums[i]);
      store_raw(packed + Steps::kScale, sums[i]);
    }
  }
}

template <typename Steps>
void pack_levels(const QuantizedConvolution& convolution, const NarrowConvolution& shape,
                 const PackRequest& request) {
  const auto* input = static_cast<const std::byte*>(convolution.input);
  const Index size = shape.batch * shape.depth.input * shape.height.input * shape.width.input *
                     shape.input_channels;
  const Bits flip = Bits{} + (convolution.is_unsigned ? 0x80808080U : 0U);
  const auto level = static_cast<std::uint8_t>(convolution.padding_level);
  const Vec padding = from_bits(Bits{} + level * 0x01010101U);
  bool is_copied = false;
  for_each_patch(shape, request, [&](const Patches& patches) {
    std::byte* packed = request.packed + patches.first_row * Steps::kRowBytes;
    if (patches.rows == request.rows && patches.runs.count == 1) {
      const Index offset = patches.runs.first->offset, first = patches.origin + offset;
      const Index end = first + (patches.rows - 1) * patches.step + request.length;
      if (offset != RowRun::kPadding && end + Index{sizeof(Vec)} <= size) {
        return spread_levels<Steps>(input + first, patches.step, patches.rows, request.length, flip,
                                    packed);
      }
    }
    copy_patches(input, input + size, patches, padding, packed, Steps::kRowBytes);
    is_copied = true;
  });
  // Only now, since a load would wait for the overlapping stores that it spans.
  if (is_copied) {
    spread_levels<Steps>(request.packed, Steps::kRowBytes, request.rows, request.length, flip,
                         request.packed);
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
