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
#include "cpu/int8_arithmetic.h"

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
void convolve_levels(Context& context, const QuantizedConvolution& c, Epilogue epilogue) {
  const NarrowConvolution shape{c.batch,  c.groups, c.input_channels, c.output_channels, c.depth,
                                c.height, c.width,  nullptr,          c.weight};
  constexpr NarrowFormat kFormat{
      kInt8Layout,     kInt8PassDepth, Steps::kRowBytes,
      kNarrowTileRows, nullptr,        multiply_narrow_strip<QuantizedArithmetic<Steps> >};
  multiply_narrow(
      context, kFormat, product_of(shape),
      [&](const PackRequest& request) { pack_levels<Steps>(c, shape, request); }, epilogue);
}

}  // namespace

void quantized_convolution(Context& context, const QuantizedConvolution& arguments,
                           Epilogue epilogue) {
  if (has_int8_dot_products()) {
    convolve_levels<DotProductSteps>(context, arguments, epilogue);
  } else {
    convolve_levels<PlainSteps>(context, arguments, epilogue);
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
