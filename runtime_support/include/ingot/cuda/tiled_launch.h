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
/// More than this would push out of the cache what was fetched first.
constexpr Index kMaxPrefetchedBytes = Index{16} << 20;
constexpr Index kMaxRuns = 64;

/// Whether the kernel is to multiply, and not a library.
template <typename Tile, typename T>
bool prefers_tiles(const DeviceFacts& device, bool allows_tf32, const TiledProduct<T>& p) {
  // Beyond this, a library's larger instructions save more than its extra launch costs.
  constexpr double kMaxSmallProduct = 5e8;
  const bool is_split = std::is_same_v<T, float> && !allows_tf32;
  if (!device.has_shared_memory(Tile::kSharedBytes)) return false;
  if (is_split) return device.has_fast_tf32();
  return static_cast<double>(p.m) * p.groups * p.n * p.k <= kMaxSmallProduct;
}

/// How many blocks share the terms of each of `tiles`. Times are in nanoseconds on an H100.
template <typename Tile, typename T>
Index count_runs(Index tiles, Index steps, Index multiprocessors) {
  constexpr double kResults = Tile::kRows * Tile::kColumns;
  constexpr double kStepTime = kResults * Tile::kDepthBytes * (sizeof(T) == 4 ? 8e-4 : 4e-4);
  Index best = 1;
  double least = 0;
  for (Index runs = 1; runs <= ingot::min(steps, kMaxRuns) && tiles <= kArrivalCounters; ++runs) {
    const auto waves = static_cast<double>(ceil_div(tiles * runs, multiprocessors));
    const double joining = runs == 1 ? 0 : 1500 + 0.05 * kResults * static_cast<double>(runs);
    const double time =
        waves * (static_cast<double>(ceil_div(steps, runs)) * kStepTime + 300) + joining;
    if (runs == 1 || time < least) {
      best = runs;
      least = time;
    }
  }
  return best;
}

template <typename Tile, typename T>
Grid share_out(Frame& call, TiledProduct<T>& p) {
  constexpr Index kDepth = Tile::kDepthBytes / sizeof(T);
  p.row_tiles = Divisor(ceil_div(p.m, Tile::kRows));
  p.column_tiles = Divisor(ceil_div(p.n, Tile::kColumns));
  const Index tiles = Index{p.row_tiles.value()} * p.column_tiles.value() * p.groups;
  if (p.is_computed) return {tiles, Tile::kThreads, 0, /*strides=*/false};
  const Index steps = ceil_div(p.k, kDepth);
  Index runs = count_runs<Tile, T>(tiles, steps, call.device().multiprocessors);
#ifdef INGOT_FORCED_RUNS
  if (INGOT_FORCED_RUNS) runs = INGOT_FORCED_RUNS;
#endif
  p.run_length = static_cast<int>(ceil_div(steps, runs) * kDepth);
  p.runs = Divisor(ceil_div(p.k, p.run_length));
  if (p.runs.value() > 1) {
    p.sums = call.scratch<float>(p.runs.value() * p.m * p.groups * p.n);
    p.arrivals = call.arrival_counters();
  }
  p.prefetches_b = Index{p.groups} * p.n * p.k * Index{sizeof(T)} <= kMaxPrefetchedBytes &&
                   p.row_tiles.value() <= call.device().multiprocessors;
#ifdef INGOT_NO_PREFETCH
  p.prefetches_b = !INGOT_NO_PREFETCH;
#endif
  return {tiles * p.runs.value(), Tile::kThreads, Tile::kSharedBytes, /*strides=*/false};
}

/// Whether `kernel` is to compute the product itself.
template <typename Tile, typename T, typename Kernel>
bool takes_product(Frame& call, const TiledProduct<T>& p, Kernel kernel) {
  return p.k > 0 && call.architecture_of(kernel) >= 80 &&
         prefers_tiles<Tile>(call.device(), call.queue().allows_tf32(), p);
}

}  // namespace tiled_detail

}  // namespace ingot::INGOT_ABI::cuda

#endif
