// Bounds what each kernel lays out in its scratch memory.
#include <ingot/cpu/fixed_layers.h>
#include <ingot/cpu/scratch_sizes.h>

#include "cpu/blocking.h"
#include "cpu/compact_layers.h"
#include "cpu/narrow_product.h"
#include "cpu/patch_table.h"

namespace ingot::INGOT_ABI::scratch {
namespace {

constexpr std::int64_t kFloatBytes = sizeof(float);

std::int64_t sums_bytes(Index rows, Index columns) {
  return kFloatBytes * rows * sums_row_stride(columns);
}

}  // namespace

std::int64_t for_gemm(ProductSizes sizes, bool b_is_packed) {
  const Index columns = min(sizes.n, kMaxBlockColumns);
  const std::int64_t packed =
      kFloatBytes * min(sizes.k, kMaxPassDepth) * round_up(columns, kPanelWidth);
  constexpr Index kLongestRow = 4096;
  static_assert(!is_small_row(1, kLongestRow + 1, 1));
  return max(sums_bytes(min(sizes.m, kMaxBlockRows), columns) + (b_is_packed ? 0 : packed),
             sums_bytes(1, min(sizes.n, kLongestRow)));
}

std::int64_t for_convolution(ProductSizes sizes, Index taps) {
  constexpr std::int64_t kPointerBytes = 8;
  const std::int64_t patch =
      kPointerBytes * min(taps, kMaxPassSegments) + kFloatBytes * min(sizes.k, kMaxPassDepth);
  return for_gemm(sizes, true) + min(sizes.m, kMaxBlockRows) * patch;
}

std::int64_t for_narrow_product(ProductSizes sizes) {
  const Index rows = min(sizes.m, kNarrowBlockRows);
  const std::int64_t sums = max(
      sums_bytes(rows, min(sizes.n, kBlockStrips * kStripColumns)),
      sums_bytes(min(rows, kMostNarrowTileRows), min(sizes.n, kLowBlockStrips * kStripColumns)));
  const std::int64_t passes = max(ceil_div(sizes.k, kLeastPassDepth), 1);
  return sums + kNarrowWorkspaceBytes + min(passes * rows * kMostPackedRowBytes, kPackedRowsBytes);
}

std::int64_t for_fixed_gemm(Index k, Index a_row_stride) {
  return kFloatBytes * ((kMaxFixedTileRows - 1) * a_row_stride + k);
}

std::int64_t for_fixed_convolution(const Convolution& convolution) {
  const Convolution& c = convolution;
  const auto span = [](const Window& window, Index outputs) {
    return min(std::int64_t{outputs} * window.stride + input_span(window, 1), kLargeSize);
  };
  const std::int64_t pixels =
      span(c.height, c.height.output) * span(c.width, c.width.output + kMaxFixedTileRows);
  return kFloatBytes * min(pixels * c.depth.kernel * c.input_channels, kScratchFloats);
}

std::int64_t for_depthwise(Index pixels, Index channels) {
  const std::int64_t stride = round_up(min(channels, kMaxBlockChannels), kPanelWidth);
  return kFloatBytes * (min(pixels * stride, kSmallBlockFloats) + kMaxStrip * stride);
}

std::int64_t for_byte_depthwise() { return kFloatBytes * kByteDepthwiseFloats; }

std::int64_t for_lookup(Index k) {
  return kFloatBytes * round_up(min(k, kSmallBlockFloats), kDepthBlock);
}

std::int64_t for_rows(Index rows, Index columns) {
  const std::int64_t stride = round_up(columns, kPanelWidth);
  return kFloatBytes *
         min(min(rows * stride, max(4 * stride, kSmallBlockFloats)), kScratchFloats / 2);
}

std::int64_t for_compact_floats(std::int64_t k) { return kCompactSumsBytes + kFloatBytes * k; }

std::int64_t for_compact_bytes(std::int64_t k, bool rounds_input) {
  // A row as bytes and perhaps as floats, and two rows as 16-bit numbers.
  return kCompactSumsBytes + ceil_div(k, kDepthBlock) * kDepthBlock * (rounds_input ? 9 : 5);
}

std::int64_t for_compact_depthwise(std::int64_t taps) { return kCompactSumsBytes + 16 * taps; }

}  // namespace ingot::INGOT_ABI::scratch
