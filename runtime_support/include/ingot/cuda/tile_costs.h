// How long the tiles of ingot/cuda/tiled_product.h take, as measured on an H100 in float32. The
// compiler chooses a tile by this, and a launch how many blocks share each one's terms.
#ifndef INGOT_CUDA_TILE_COSTS_H
#define INGOT_CUDA_TILE_COSTS_H

#include <ingot/index.h>

namespace ingot::INGOT_ABI::cuda {

/// A block of four warps takes `rows` by `columns` results, `depth_bytes` of terms in a step.
struct TileCost {
  int rows, columns, depth_bytes, stages;
  // In nanoseconds.
  double step;       ///< On a multiprocessor that has other blocks to turn to.
  double lone_step;  ///< On one that has none.
  double block;      ///< To start and to store.
  double meeting;    ///< For blocks that share a tile to add up their sums.
  double each_run;   ///< What each of them adds to that.
};

inline constexpr TileCost kTileCosts[] = {{32, 32, 256, 4, 438, 484, 420, 1300, 250},
                                          {64, 32, 128, 4, 300, 443, 880, 1800, 350},
                                          {64, 64, 128, 3, 528, 724, 1020, 2500, 580}};

constexpr TileCost cost_of_tile(int rows, int columns) {
  for (const TileCost& cost : kTileCosts) {
    if (cost.rows == rows && cost.columns == columns) return cost;
  }
  return {};
}

/// A launch has a counter for each tile whose terms are shared.
constexpr Index kMaxSharedTiles = 1024;

struct Runs {
  Index count;
  double time;
};

/// The number of blocks for each of `tiles` that takes the least time.
constexpr Runs best_runs(const TileCost& cost, Index tiles, Index steps, Index multiprocessors) {
  constexpr Index kMaxRuns = 64;
  const Index most = tiles > kMaxSharedTiles ? 1 : max(min(steps, kMaxRuns), 1);
  Runs best = {0, 0};
  for (Index runs = 1; runs <= most; ++runs) {
    const auto turns = static_cast<double>(ceil_div(tiles * runs, multiprocessors));
    const auto length = static_cast<double>(ceil_div(steps, runs));
    const double time = turns * (length * (turns == 1 ? cost.lone_step : cost.step) + cost.block) +
                        (runs == 1 ? 0 : cost.meeting + cost.each_run * static_cast<double>(runs));
    if (runs == 1 || time < best.time) best = {runs, time};
  }
  return best;
}

/// With more multiply-adds than this, a library's larger instructions for 16 bits or TF32 save more
/// than a second launch costs.
constexpr double most_products_in_tiles(bool is_convolution, bool is_tf32) {
  return (is_convolution ? 2.5e8 : 8e7) / (is_tf32 ? 2 : 1);
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
