// Cuts the work of a small layer into spans of rows, and pads its input.
#include <ingot/cpu/fixed_layers.h>

#include <algorithm>

#include "cpu/blocking.h"

namespace ingot::INGOT_ABI {
namespace {

/// A padded block of this size is read from the first two caches.
constexpr Index kUsualStagedFloats = 16 * 1024;

/// Output pixels of one plane.
struct PixelBlock {
  Index image, z, y, lines, x, pixels;
};

/// Copies one line of the input from position `x` on, with zeros where there is none.
void stage_line(const Convolution& c, const float* line, Index x, Index count, float* target) {
  const Index channels = c.input_channels;
  const Index begin = line == nullptr ? count : std::clamp<Index>(-x, 0, count);
  const Index end = std::clamp<Index>(c.width.input - x, begin, count);
  std::fill_n(target, begin * channels, 0.0F);
  if (begin < end)
    std::copy_n(line + (x + begin) * channels, (end - begin) * channels, target + begin * channels);
  std::fill_n(target + end * channels, (count - end) * channels, 0.0F);
}

void convolve_block(const Convolution& c, const PixelBlock& block, Index tile_rows, float* staged,
                    SpanKernel kernel) {
  const Index lines = input_span(c.height, block.lines);
  const Index columns = input_span(c.width, round_up(block.pixels, tile_rows));
  const Index line_floats = columns * c.input_channels;
  const Index taps = has_adjacent_taps(c.width.kernel, c.width.dilation) ? 1 : c.width.kernel;
  Index offsets[kMaxFixedRuns];
  Index* offset = offsets;
  for (Index tap_z = 0; tap_z < c.depth.kernel; ++tap_z) {
    const Index z = block.z * c.depth.stride - c.depth.padding + tap_z * c.depth.dilation;
    for (Index line = 0; line < lines; ++line) {
      const Index y = block.y * c.height.stride - c.height.padding + line;
      const bool exists = z >= 0 && z < c.depth.input && y >= 0 && y < c.height.input;
      const Index number = (block.image * c.depth.input + z) * c.height.input + y;
      stage_line(c, exists ? c.input + number * c.width.input * c.input_channels : nullptr,
                 block.x * c.width.stride - c.width.padding, columns,
                 staged + (tap_z * lines + line) * line_floats);
    }
    for (Index tap_y = 0; tap_y < c.height.kernel; ++tap_y) {
      for (Index tap_x = 0; tap_x < taps; ++tap_x) {
        *offset++ = (tap_z * lines + tap_y * c.height.dilation) * line_floats +
                    tap_x * c.width.dilation * c.input_channels;
      }
    }
  }
  const Index first_line = (block.image * c.depth.output + block.z) * c.height.output + block.y;
  for (Index line = 0; line < block.lines; ++line) {
    kernel({staged + line * c.height.stride * line_floats, offsets,
            (first_line + line) * c.width.output + block.x, block.pixels});
  }
}

/// The most outputs whose input has at most `span` positions, but no fewer than `least`.
Index outputs_within(const Window& window, Index span, Index least) {
  return max((span - input_span(window, 1)) / window.stride + 1, least);
}

}  // namespace

void for_each_span(Context& context, const Gemm& gemm, Index tile_rows, SpanKernel kernel) {
  constexpr Index kOnlyRun[] = {0};
  const Index whole = gemm.m - gemm.m % tile_rows;
  const Index threads = product_threads(context, 1, gemm.m, gemm.n, gemm.k);
  if (whole > 0) {
    const Partition rows{whole, tile_rows, threads == 1 ? 1 : min(4 * threads, whole / tile_rows)};
    run_tasks(context, threads, rows.parts, [&](Index part, float* /*scratch*/) {
      const Index row = rows.begin(part);
      kernel({gemm.a + row * gemm.a_row_stride, kOnlyRun, row, rows.begin(part + 1) - row});
    });
  }
  if (whole == gemm.m) return;
  float* staged = context.scratch(0);
  const Index given = (gemm.m - whole - 1) * gemm.a_row_stride + gemm.k;
  std::copy_n(gemm.a + whole * gemm.a_row_stride, given, staged);
  std::fill(staged + given, staged + (tile_rows - 1) * gemm.a_row_stride + gemm.k, 0.0F);
  kernel({staged, kOnlyRun, whole, gemm.m - whole});
}

void for_each_span(Context& context, const Convolution& convolution, Index tile_rows,
                   SpanKernel kernel) {
  const Convolution& c = convolution;
  const Index planes = c.batch * c.depth.output;
  const Index pixels = planes * c.height.output * c.width.output;
  if (pixels == 0) return;
  const Index taps = c.depth.kernel * c.height.kernel * c.width.kernel;
  const Index threads =
      product_threads(context, 1, pixels, c.output_channels, taps * c.input_channels);
  // A block is at least as large as what it shares with the next, so no input is copied thrice.
  const Index room = kUsualStagedFloats / (c.depth.kernel * c.input_channels);
  const Index least_lines = min(input_span(c.height, 1), c.height.output);
  const Index least_pixels = input_span(c.width, 1) + 3 * kMaxFixedTileRows;
  Partition across =
      partition(c.width.output, tile_rows,
                outputs_within(c.width, room / input_span(c.height, least_lines), least_pixels));
  const Index columns = input_span(c.width, ceil_div(across.units(), across.parts) * tile_rows);
  Partition down =
      partition(c.height.output, 1, outputs_within(c.height, room / columns, least_lines));
  while (!is_balanced(planes * down.parts * across.parts, threads)) {
    Partition& finer = down.parts < down.size ? down : across;
    if (finer.parts == finer.units()) break;
    ++finer.parts;
  }
  run_tasks(context, threads, planes * down.parts * across.parts, [&](Index task, float* scratch) {
    const Index piece = task % across.parts, band = task / across.parts % down.parts;
    const Index plane = task / across.parts / down.parts;
    const Index y = down.begin(band), x = across.begin(piece);
    const PixelBlock block{
        plane / c.depth.output,     plane % c.depth.output, y, down.begin(band + 1) - y, x,
        across.begin(piece + 1) - x};
    convolve_block(c, block, tile_rows, scratch, kernel);
  });
}

void fold_panel(const float* panel, Index depth, Index lanes, Index fold, float* folded) {
  for (Index row = 0; row < depth; row += fold, folded += lanes) {
    for (Index step = 0; step < fold; ++step) {
      for (Index column = 0; column * fold < lanes; ++column)
        folded[column * fold + step] = panel[(row + step) * kPanelWidth + column];
    }
  }
}

}  // namespace ingot::INGOT_ABI
