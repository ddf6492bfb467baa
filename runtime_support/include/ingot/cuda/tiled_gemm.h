// A matrix product, and what the model does with its result, in one kernel.
#ifndef INGOT_CUDA_TILED_GEMM_H
#define INGOT_CUDA_TILED_GEMM_H

#include <ingot/cuda/gemm.h>
#include <ingot/cuda/tiled_launch.h>

namespace ingot::INGOT_ABI::cuda {

namespace {

/// `g` has no batches, and the terms of both its operands are adjacent. `kernel` is built on
/// multiply_tiles, and takes `arguments` after the product. If `g` has a result, it says all that
/// `kernel` would do.
template <typename Tile, typename T, typename Output, typename... Parameters, typename... Arguments>
void gemm(Frame& call, const Gemm<T, Output>& g, void (*kernel)(TiledProduct<T>, Parameters...),
          Arguments... arguments) {
  if (g.m == 0 || g.n == 0) return;
  TiledProduct<T> p;
  p.m = g.m;
  p.n = static_cast<int>(g.n);
  p.k = static_cast<int>(g.k);
  p.a = g.a;
  p.b = g.b;
  p.a_row_stride = static_cast<int>(g.a_row_stride);
  p.b_row_stride = static_cast<int>(g.b_column_stride);
  const bool fits = max(g.k, max(g.a_row_stride, g.b_column_stride)) <= tiled_detail::kMaxRowStride;
  if (!fits || !tiled_detail::takes_product<Tile>(call, p, Rows::kOfMatrix, kernel)) {
    if constexpr (std::is_same_v<Output, float>) {
      if (g.result == nullptr) {
        Gemm<T, float> plain = g;
        plain.result = p.sums = call.scratch<float>(g.m * g.n, Scratch::kOfStep);
        plain.result_row_stride = g.n;
        p.is_computed = true;
        gemm(call, plain);
      }
    }
    if (!p.is_computed) return gemm(call, g);
  }
  const Grid grid = tiled_detail::share_out<Tile>(call, p);
  call.launch(kernel, grid, p, arguments...);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
