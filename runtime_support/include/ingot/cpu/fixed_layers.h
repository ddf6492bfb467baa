// How the kernels of fixed_kernels.h get their input. Nothing here depends on the instruction set.
#ifndef INGOT_CPU_FIXED_LAYERS_H
#define INGOT_CPU_FIXED_LAYERS_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/kernel_arguments.h>

namespace ingot::INGOT_ABI {

/// The most rows of a register tile, and the most runs that a row of the left operand may have.
constexpr Index kMaxFixedTileRows = 16;
constexpr Index kMaxFixedRuns = 128;
/// The most floats from one row of that operand to the next.
constexpr Index kMaxFixedRowStride = 2048;

/// Rows [row, row + count) of a result. The first takes its runs from `input` plus each of
/// `offsets`. All the rows of the last tile may be read, also those past `count`.
struct RowSpan {
  const float* input;
  const Index* offsets;
  Index row, count;
};
using SpanKernel = FunctionRef<void(const RowSpan&)>;

/// What a kernel is told of the rows that come at a time. Many are as good as an unknown number.
constexpr Index fixed_line(Index rows) { return rows < 16 * kMaxFixedTileRows ? rows : 0; }

/// Whether the taps along the width make one run, as opposed to one each.
constexpr bool has_adjacent_taps(Index kernel, Index dilation) {
  return kernel == 1 || dilation == 1;
}

/// How many input positions lie under `outputs` neighbouring ones.
constexpr Index input_span(const Window& window, Index outputs) {
  return (outputs - 1) * window.stride + (window.kernel - 1) * window.dilation + 1;
}

/// The floats that a padded copy of the input takes, for the smallest block of output pixels.
constexpr Index least_staged_floats(const Convolution& c) {
  return c.depth.kernel * input_span(c.height, input_span(c.height, 1)) *
         input_span(c.width, input_span(c.width, 1) + 4 * kMaxFixedTileRows) * c.input_channels;
}
constexpr Index kMaxStagedFloats = kScratchBytesPerThread / sizeof(float) / 2;

/// Covers the result of one batch, or of one group, with spans.
void for_each_span(Context& context, const Gemm& gemm, Index tile_rows, SpanKernel kernel);
void for_each_span(Context& context, const Convolution& convolution, Index tile_rows,
                   SpanKernel kernel);

/// Rewrites a panel of `depth` rows so that each vector of `lanes` holds `fold` rows, column by
/// column.
void fold_panel(const float* panel, Index depth, Index lanes, Index fold, float* folded);

}  // namespace ingot::INGOT_ABI

#endif
