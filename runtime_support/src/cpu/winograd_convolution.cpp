// Winograd convolution: each tile of input is transformed, multiplied by one matrix of weights for
// each of its points, and transformed back. A block of tiles goes through all three in cache.
#ifndef INGOT_TARGET
#include <ingot/cpu/winograd_matrices.h>

#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/winograd_convolution.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/filter_source.h"
#include "cpu/multiply.h"
#include "cpu/winograd_transforms.h"
//
#include "cpu/winograd_outliers.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

constexpr Index kMaxTiles = 32;
constexpr Index kMaxPoints = 36;

/// A tile's points are adjacent, so that the transforms stream through memory.
constexpr Index tile_stride(Index points, Index channels) {
  return sums_row_stride(points * channels);
}

/// Products come for as many output channels as fit this, and are transformed back at once.
constexpr Index kProductFloats = kMaxTiles * kMaxPoints * 64;
static_assert(kWinogradInputFloats + kProductFloats + 2 * kMaxTiles * kPanelWidth +
                  kSmallBlockFloats <=
              kScratchFloats);
static_assert(kMaxPoints * kMaxWinogradChannels <= kWinogradInputFloats);

/// Some consecutive tiles, and where their stages lie in scratch memory.
struct TileBlock {
  Index count;
  Corner corners[kMaxTiles];
  bool has_outlier[kMaxTiles];
  float* inputs;  ///< [tile][point][input channel]
  Index input_tile_stride, input_point_stride;
  float* products;  ///< [tile][point][output channel]
  float* results;   ///< [y][x][output channel], for one run of tiles.
  const FilterSource* source;
};

/// Transforms one vector of channels. `read(row, column)` gives a pixel of the tile. Returns the
/// sum of their squares.
template <int kSide, typename Read>
INGOT_INLINE Vec transform_pixels(const Read& read, float* target, Index stride) {
  Vec half[kSide][kSide];
  Vec energy[2] = {};
#pragma GCC unroll 6
  for (int column = 0; column < kSide; ++column) {
    Vec d[kSide];
#pragma GCC unroll 6
    for (int row = 0; row < kSide; ++row) {
      d[row] = read(row, column);
      energy[row % 2] = pinned_fma(d[row], d[row], energy[row % 2]);
    }
    transform_input(d);
#pragma GCC unroll 6
    for (int row = 0; row < kSide; ++row) half[row][column] = d[row];
  }
#pragma GCC unroll 6
  for (int row = 0; row < kSide; ++row) {
    transform_input(half[row]);
#pragma GCC unroll 6
    for (int column = 0; column < kSide; ++column, target += stride) {
      store(target, half[row][column]);
    }
  }
  return energy[0] + energy[1];
}

template <int kSide, bool kWhole>
struct PixelReader {
  const float* const (&pixels)[kSide][kSide];
  Index channel, count;

  INGOT_INLINE Vec operator()(int row, int column) const {
    const float* source = pixels[row][column] + channel;
    return kWhole ? load(source) : load_partial(source, count);
  }
};

/// Returns whether the tile has an outlier, which the transforms would spread over all its outputs.
template <int kSide>
bool transform_tile(const WinogradConvolution& convolution, const Corner& corner, float* target,
                    Index stride) {
  const InputTile<kSide> tile = input_tile<kSide>(convolution, corner);
  const Index channels = convolution.input_channels;
  Vec energy{};
  Index channel = 0;
  for (; channel + kLanes <= channels; channel += kLanes) {
    energy += transform_pixels<kSide>(PixelReader<kSide, true>{tile.pixels, channel, kLanes},
                                      target + channel, stride);
  }
  if (channel != channels) {
    energy +=
        transform_pixels<kSide>(PixelReader<kSide, false>{tile.pixels, channel, channels - channel},
                                target + channel, stride);
  }
  return has_outlier(tile, channels, reduce_sum(energy));
}

/// Turns one tile's products into its pixels, which are `columns` apart within a line.
template <int kSide>
void restore_tile(const float* products, Index columns, float* pixels, Index line_stride) {
  constexpr int kTile = kSide - 2;
  for (Index channel = 0; channel < columns; channel += kLanes) {
    const float* source = products + channel;
    Vec half[kTile][kSide];
#pragma GCC unroll 6
    for (int row = 0; row < kSide; ++row) {
      Vec m[kSide];
#pragma GCC unroll 6
      for (int column = 0; column < kSide; ++column, source += columns) m[column] = load(source);
      transform_output(m);
#pragma GCC unroll 4
      for (int x = 0; x < kTile; ++x) half[x][row] = m[x];
    }
#pragma GCC unroll 4
    for (int x = 0; x < kTile; ++x) {
      transform_output(half[x]);
#pragma GCC unroll 4
      for (int y = 0; y < kTile; ++y) {
        store(pixels + y * line_stride + x * columns + channel, half[x][y]);
      }
    }
  }
}

/// Multiplies every point's inputs by output channels [left, right) of its weights.
void multiply_points(const WinogradConvolution& convolution, const TileBlock& block, Index left,
                     Index right) {
  const Index k = convolution.input_channels;
  const Index points = (convolution.tile + 2) * (convolution.tile + 2);
  const Index matrix_floats = round_up(convolution.output_channels, kPanelWidth) * k;
  const float* table[kMaxTiles];
  Product product;
  product.rows = block.count;
  product.panels = ceil_div(right - left, kPanelWidth);
  product.length = k;
  product.a = table;
  product.b = convolution.weight + left * k;
  product.panel_stride = k * kPanelWidth;
  product.c = block.products;
  product.c_row_stride = tile_stride(points, product.panels * kPanelWidth);
  for (Index point = 0; point < points; ++point) {
    list_rows(table, block.count, block.inputs + point * block.input_point_stride,
              block.input_tile_stride);
    product.next_b = point + 1 < points ? product.b + matrix_floats
                                        : convolution.weight +
                                              (right < convolution.output_channels ? right : 0) * k;
    multiply(product);
    product.b = product.next_b;
    product.c += product.panels * kPanelWidth;
  }
}

/// The same with filters that are transformed first, a row of points at a time.
void multiply_fresh_points(const WinogradConvolution& convolution, const TileBlock& block,
                           Index left, Index right) {
  constexpr Index kMostChannels = 32;  // The six points of a pass then stay in the first cache.
  const float* table[kMaxTiles];
  Product product;
  product.rows = block.count;
  product.panels = ceil_div(right - left, kPanelWidth);
  product.a = table;
  const Index columns = product.panels * kPanelWidth;
  product.c_row_stride = tile_stride(kMaxPoints, columns);
  float* points = block.products + block.count * product.c_row_stride;
  const Index room = (block.results + kScratchFloats - points) / (6 * columns);
  const Partition passes = partition(convolution.input_channels, 2, min(room, kMostChannels));
  for (Index pass = 0; pass < passes.parts; ++pass) {
    const Index channel = passes.begin(pass);
    product.length = passes.begin(pass + 1) - channel;
    product.panel_stride = product.length * kPanelWidth;
    product.accumulate = pass > 0;
    for (int point = 0; point < kMaxPoints; ++point) {
      if (point % 6 == 0)
        block.source->transform(convolution, {channel, product.length, left, product.panels},
                                point / 6, points);
      list_rows(table, block.count, block.inputs + point * block.input_point_stride + channel,
                block.input_tile_stride);
      product.b = points + point % 6 * columns * product.length;
      product.c = block.products + point * columns;
      multiply(product);
    }
  }
}

/// Restores the tiles in runs along a line, and hands over each line of pixels in a run.
template <int kSide>
void emit_results(const WinogradConvolution& convolution, const TileBlock& block, Index left,
                  Index right, Epilogue epilogue) {
  constexpr Index kTile = kSide - 2;
  const Index height = convolution.height.output;
  const Index width = convolution.width.output;
  const Index columns = round_up(right - left, kPanelWidth);
  const Index stride = tile_stride(kSide * kSide, columns);
  const Index longest_run = kSmallBlockFloats / (kTile * kTile * columns);
  for (Index first = 0, run = 0; first < block.count; first += run) {
    const Corner& corner = block.corners[first];
    run = min(min(block.count - first, ceil_div(width - corner.x, kTile)), longest_run);
    const Index line_stride = run * kTile * columns;
    for (Index i = 0; i < run; ++i) {
      float* results = block.results + i * kTile * columns;
      if (block.has_outlier[first + i]) {
        convolve_directly<kSide>(convolution, block.source, block.corners[first + i], left, columns,
                                 results, line_stride);
      } else {
        restore_tile<kSide>(block.products + (first + i) * stride, columns, results, line_stride);
      }
    }
    const Index pixels = min(run * kTile, width - corner.x);
    for (Index y = 0; y < min(kTile, height - corner.y); ++y) {
      const Index pixel = (corner.image * height + corner.y + y) * width + corner.x;
      epilogue({block.results + y * line_stride, columns, pixel, pixel + pixels, left, right});
    }
  }
}

/// Computes tiles [task.row_begin, task.row_end) for the task's output channels.
template <int kSide>
void convolve_tiles(const WinogradConvolution& convolution, const FilterSource* source,
                    const Block& task, float* scratch, Epilogue epilogue) {
  constexpr Index kTile = kSide - 2;
  const Index across = ceil_div(convolution.width.output, kTile);
  const Index down = ceil_div(convolution.height.output, kTile);
  TileBlock block;
  block.count = task.row_end - task.row_begin;
  block.input_point_stride = round_up(convolution.input_channels, kPanelWidth);
  block.input_tile_stride = tile_stride(kSide * kSide, block.input_point_stride);
  block.source = source;
  block.results = scratch;
  block.inputs = scratch + kSmallBlockFloats;
  block.products = block.inputs + block.count * block.input_tile_stride;
  for (Index i = 0; i < block.count; ++i) {
    const Index tile = task.row_begin + i;
    block.corners[i] = {tile / across / down, tile / across % down * kTile, tile % across * kTile};
    block.has_outlier[i] =
        transform_tile<kSide>(convolution, block.corners[i],
                              block.inputs + i * block.input_tile_stride, block.input_point_stride);
  }
  const Index columns = task.column_end - task.column_begin;
  const Index widest = min(kProductFloats / (kSide * kSide * block.count),
                           source != nullptr ? 3 * kPanelWidth : kMaxBlockColumns);
  const Index unit = columns > widest ? kTilePanels * kPanelWidth : kPanelWidth;
  const Partition pieces = partition(columns, unit, widest & -kPanelWidth);
  for (Index piece = 0; piece < pieces.parts; ++piece) {
    const Index left = task.column_begin + pieces.begin(piece);
    const Index right = task.column_begin + pieces.begin(piece + 1);
    (source != nullptr ? multiply_fresh_points : multiply_points)(convolution, block, left, right);
    emit_results<kSide>(convolution, block, left, right, epilogue);
  }
}

}  // namespace

void winograd_convolution(Context& context, const WinogradConvolution& arguments,
                          Epilogue epilogue) {
  if (arguments.other_weight != nullptr &&
      winograd_tile(arguments.input_channels, arguments.output_channels, arguments.height.output,
                    arguments.width.output, arguments.batch) +
              arguments.tile ==
          2 + 4) {
    WinogradConvolution other = arguments;
    other.tile = 2 + 4 - arguments.tile;
    other.weight = std::exchange(other.other_weight, nullptr);
    return winograd_convolution(context, other, epilogue);
  }
  winograd_convolution_from(context, arguments, nullptr, epilogue);
}

void winograd_convolution_from(Context& context, const WinogradConvolution& arguments,
                               const FilterSource* source, Epilogue epilogue) {
  const Index tile = arguments.tile;
  const Index n = arguments.output_channels;
  const Index tiles = arguments.batch * ceil_div(arguments.height.output, tile) *
                      ceil_div(arguments.width.output, tile);
  if (tiles == 0 || n == 0) return;
  const Index points = (tile + 2) * (tile + 2);
  const Index tile_floats = points * round_up(max(arguments.input_channels, 1), kPanelWidth);
  ProductBlocks blocks;
  blocks.rows = partition(tiles, 1, min(kWinogradInputFloats / tile_floats, kMaxTiles));
  blocks.columns = {n, kPanelWidth, 1};
  blocks.threads = useful_threads(
      context, static_cast<double>(tiles * tile_floats) * static_cast<double>(n + 48));
  // Cutting the tiles repeats the reading of the weights, and cutting the channels repeats the
  // input transform.
  share_blocks(blocks, 1, {6, 24});
  const auto convolve = tile == 2 ? &convolve_tiles<4> : &convolve_tiles<6>;
  run_tasks(context, blocks.threads, blocks.rows.parts * blocks.columns.parts,
            [&](Index task, float* scratch) {
              convolve(arguments, source, blocks.block(task, scratch), scratch, epilogue);
            });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
