// Starts a kernel that is built on multiply_tiles, or else has a library compute the product and
// leaves that kernel only what follows it.
#ifndef INGOT_CUDA_TILED_LAUNCH_H
#define INGOT_CUDA_TILED_LAUNCH_H

#include <ingot/cuda/frame.h>
#include <ingot/cuda/tiled_product.h>

#include <cstdint>
#include <type_traits>

namespace ingot::INGOT_ABI::cuda {

namespace tiled_detail {

/// Offsets within a tile's rows, and within the input of a convolution, are ints.
constexpr Index kMaxRowStride = INT32_MAX / 256;

template <typename Tile, typename T>
Grid share_out(Frame& call, TiledProduct<T>& p) {
  constexpr Index kDepth = Tile::kDepthBytes / sizeof(T);
  p.row_tiles = Divisor(ceil_div(p.m, Tile::kRows));
  p.column_tiles = Divisor(ceil_div(p.n, Tile::kColumns));
  const Index tiles = Index{p.row_tiles.value()} * p.column_tiles.value() * p.groups;
  if (p.is_computed) return {tiles, Tile::kThreads, 0, /*strides=*/false};
  const Index steps = ceil_div(p.k, kDepth);
  // With 16 bits a step takes a third of the products, and half of the time.
  TileCost cost = Tile::kCost;
  cost.step *= sizeof(T) / 4.0;
  cost.lone_step *= sizeof(T) / 4.0;
  const Index runs = best_runs(cost, tiles, steps, call.device().multiprocessors).count;
  p.run_length = static_cast<int>(ceil_div(steps, runs) * kDepth);
  p.runs = Divisor(ceil_div(p.k, p.run_length));
  if (p.runs.value() > 1) {
    p.sums = call.scratch<float>(p.runs.value() * p.m * p.groups * p.n);
    p.arrivals = call.arrival_counters();
  }
  Grid grid = {tiles * p.runs.value(), Tile::kThreads, Tile::kSharedBytes, /*strides=*/false};
  grid.shared_bytes = call.device().shared_bytes_to_spread(grid.blocks, grid.shared_bytes);
  return grid;
}

/// Whether `kernel` is to compute the product itself.
template <typename Tile, typename T, typename Kernel>
bool takes_product(Frame& call, const TiledProduct<T>& p, Rows source, Kernel kernel) {
  const DeviceFacts device = call.device();
  if (p.k == 0 || !device.has_shared_memory(Tile::kSharedBytes) ||
      call.architecture_of(kernel) < 80)
    return false;
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  if (kIsFloat && !call.queue().allows_tf32()) return device.has_fast_tf32();
  return static_cast<double>(p.m) * p.groups * p.n * p.k <=
         most_products_in_tiles(source == Rows::kOfWindows, kIsFloat);
}

}  // namespace tiled_detail

}  // namespace ingot::INGOT_ABI::cuda

#endif
