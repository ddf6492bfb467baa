// Winograd convolution along one dimension. A tile is four outputs that lie a dilation apart.
#ifndef INGOT_TARGET
#include <ingot/cpu/winograd_matrices.h>

#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/winograd_line.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"
#include "cpu/winograd_transforms.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace line_detail {

constexpr int kPoints = 6, kOutputs = 4;
constexpr Index kMostTiles = 48, kPieceColumns = 96;
constexpr Index kProductStride = sums_row_stride(kPoints * kPieceColumns);
static_assert(kWinogradInputFloats + kMostTiles * (kProductStride + kOutputs * kPieceColumns) <=
              kScratchFloats);

/// Consecutive tiles of one signal.
class LineTiles {
 public:
  LineTiles(const Convolution& c, Index signal, Index first, Index count, float* scratch)
      : c_(c),
        signal_(signal),
        count_(count),
        depth_(winograd_line_depth(c.width.kernel, c.input_channels)),
        point_stride_(round_up(depth_, kPanelWidth) + kPanelWidth),
        products_(scratch + kMostTiles * kOutputs * kPieceColumns),
        inputs_(products_ + kMostTiles * kProductStride),
        results_(scratch) {
    const Index dilation = c.width.dilation;
    for (Index i = 0; i < count; ++i) {
      starts_[i] = (first + i) / dilation * kOutputs * dilation + (first + i) % dilation;
      transform(i);
    }
  }

  void compute(Index left, Index right, Epilogue epilogue) const {
    const float* table[kMostTiles];
    const Index matrix_floats = round_up(c_.output_channels, kPanelWidth) * depth_;
    Product product = product_of(count_, right - left, depth_, table);
    product.c_row_stride = kProductStride;
    for (Index point = 0; point < kPoints; ++point) {
      list_rows(table, count_, inputs_ + point * count_ * point_stride_, point_stride_);
      product.b = c_.line_weight + point * matrix_floats + left * depth_;
      product.next_b = point + 1 < kPoints
                           ? product.b + matrix_floats
                           : c_.line_weight + (right < c_.output_channels ? right : 0) * depth_;
      product.c = products_ + point * kPieceColumns;
      multiply(product);
    }
    for (Index i = 0; i < count_; ++i)
      has_outlier_[i] ? convolve_directly(i, left, right) : restore(i, right - left);
    emit(left, right, epilogue);
  }

 private:
  static Product product_of(Index rows, Index columns, Index length, const float* const* table) {
    Product product;
    product.rows = rows;
    product.panels = ceil_div(columns, kPanelWidth);
    product.length = length;
    product.a = table;
    product.panel_stride = length * kPanelWidth;
    return product;
  }

  /// The input that lies `step` dilations into a tile. Past the last tap there is none.
  const float* pixel(Index tile, Index step) const {
    static constexpr float kZeros[kMaxWinogradChannels] = {};
    const Index x = starts_[tile] + step * c_.width.dilation - c_.width.padding;
    const bool exists = x >= 0 && x < c_.width.input && step < c_.width.kernel + kOutputs - 1;
    return exists ? c_.input + (signal_ * c_.width.input + x) * c_.input_channels : kZeros;
  }

  void transform(Index tile) {
    const Index channels = c_.input_channels;
    Vec energy{};
    for (Index run = 0; 3 * run < c_.width.kernel; ++run) {
      const float* pixels[kPoints];
      for (int j = 0; j < kPoints; ++j) pixels[j] = pixel(tile, 3 * run + j);
      for (Index channel = 0; channel < channels; channel += kLanes) {
        Vec d[kPoints];
        Vec squares{};
#pragma GCC unroll 6
        for (int j = 0; j < kPoints; ++j) {
          d[j] = load(pixels[j] + channel, channels - channel);
          squares = fma(d[j], d[j], squares);
        }
        energy += squares;
        transform_input(d);
#pragma GCC unroll 6
        for (int j = 0; j < kPoints; ++j)
          store(inputs_ + (j * count_ + tile) * point_stride_ + run * channels + channel, d[j]);
      }
    }
    // Pixel 2 is in the windows of the first three outputs, and pixel 3 in that of the fourth.
    const float least =
        reduce_sum(energy) / (kMaxEnergyRatio * static_cast<float>(ceil_div(c_.width.kernel, 3)));
    const auto is_faint = [&](Index step) {
      return energy_of(pixel(tile, step), channels) < least;
    };
    has_outlier_[tile] = !(least < __builtin_inff());
    if (has_outlier_[tile] || (!is_faint(2) && !is_faint(3))) return;
    for (Index output = 0; output < kOutputs; ++output) {
      Index tap = 0;
      while (tap < c_.width.kernel && is_faint(output + tap)) ++tap;
      has_outlier_[tile] |= tap == c_.width.kernel;
    }
  }

  /// Rows that are neighbours in the signal are neighbours here too.
  Index output_stride() const { return (c_.width.dilation == 1 ? 1 : count_) * kPieceColumns; }
  float* results_of(Index tile) const {
    return results_ + tile * (c_.width.dilation == 1 ? kOutputs : 1) * kPieceColumns;
  }

  void restore(Index tile, Index columns) const {
    for (Index column = 0; column < columns; column += kLanes) {
      Vec m[kPoints];
#pragma GCC unroll 6
      for (int j = 0; j < kPoints; ++j)
        m[j] = load(products_ + tile * kProductStride + j * kPieceColumns + column);
      transform_output(m);
#pragma GCC unroll 4
      for (int j = 0; j < kOutputs; ++j)
        store(results_of(tile) + j * output_stride() + column, m[j]);
    }
  }

  void convolve_directly(Index tile, Index left, Index right) const {
    const Index channels = c_.input_channels, k = c_.width.kernel * channels;
    const float* table[kOutputs];
    Product product = product_of(kOutputs, right - left, channels, table);
    product.panel_stride = k * kPanelWidth;
    product.c = results_of(tile);
    product.c_row_stride = output_stride();
    for (Index tap = 0; tap < c_.width.kernel; ++tap, product.accumulate = true) {
      for (int j = 0; j < kOutputs; ++j) table[j] = pixel(tile, tap + j);
      product.b = c_.weight + left * k + tap * channels * kPanelWidth;
      multiply(product);
    }
  }

  void emit(Index left, Index right, Epilogue epilogue) const {
    const auto emit_rows = [&](const float* values, Index x, Index count) {
      const Index first = signal_ * c_.width.output;
      if (x < c_.width.output)
        epilogue({values, kPieceColumns, first + x, first + min(x + count, c_.width.output), left,
                  right});
    };
    const Index dilation = c_.width.dilation;
    if (dilation == 1) return emit_rows(results_, starts_[0], kOutputs * count_);
    for (Index tile = 0, run = 0; tile < count_; tile += run) {
      run = min(dilation - starts_[tile] % dilation, count_ - tile);
      for (Index j = 0; j < kOutputs; ++j)
        emit_rows(results_of(tile) + j * output_stride(), starts_[tile] + j * dilation, run);
    }
  }

  const Convolution& c_;
  Index signal_, count_, depth_, point_stride_;
  float *products_, *inputs_, *results_;
  Index starts_[kMostTiles];  ///< The first output of each.
  bool has_outlier_[kMostTiles];
};

}  // namespace line_detail

void winograd_line(Context& context, const Convolution& arguments, Epilogue epilogue) {
  using namespace line_detail;
  const Window& width = arguments.width;
  const Index n = arguments.output_channels, group = kOutputs * width.dilation;
  const Index tiles =
      width.output / group * width.dilation + min(width.output % group, width.dilation);
  if (arguments.batch * tiles * n == 0) return;
  // A few tiles would wait for the larger weights to come from memory.
  if (tiles < 2 * kTileRows) return convolution(context, arguments, epilogue);
  const Index depth = winograd_line_depth(width.kernel, arguments.input_channels);
  ProductBlocks blocks;
  blocks.rows = partition(
      tiles, 1, min(kWinogradInputFloats / (kPoints * (depth + 2 * kPanelWidth)), kMostTiles));
  blocks.columns = {n, kPanelWidth, 1};
  blocks.threads = product_threads(context, arguments.batch * kPoints, tiles, n, depth);
  share_blocks(blocks, arguments.batch, {6, 24});
  const Index per_signal = blocks.rows.parts * blocks.columns.parts;
  run_tasks(context, blocks.threads, arguments.batch * per_signal, [&](Index task, float* scratch) {
    const Block block = blocks.block(task % per_signal, scratch);
    const LineTiles line(arguments, task / per_signal, block.row_begin,
                         block.row_end - block.row_begin, scratch);
    for (Index left = block.column_begin; left < block.column_end; left += kPieceColumns)
      line.compute(left, min(left + kPieceColumns, block.column_end), epilogue);
  });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
