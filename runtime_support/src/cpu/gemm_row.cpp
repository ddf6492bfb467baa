// One row times a small packed matrix. It has its own file so that a model with no other product
// links none of the register tiles, which are most of the library's code.
#ifndef INGOT_TARGET
#define INGOT_TARGET_SOURCE "cpu/gemm_row.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// One row times `kPanels` packed panels. Interleaved partial sums hide the FMA latency.
template <int kPanels>
INGOT_INLINE void multiply_row(const float* a, const float* b, Index k, float* c) {
  constexpr int kWays = kLanes == 4 ? 2 : 4;
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  Vec sums[kWays][kVectors] = {};
  Index depth = 0;
  for (; depth + kWays <= k; depth += kWays) {
#pragma GCC unroll 4
    for (int way = 0; way < kWays; ++way) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        const Vec right = load_packed(b + (depth + way) * kPanelWidth, k * kPanelWidth, j);
        sums[way][j] = fma(broadcast(a[depth + way]), right, sums[way][j]);
      }
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) {
    Vec sum = sums[0][j] + sums[1][j];
    if constexpr (kWays == 4) sum += sums[kWays - 2][j] + sums[kWays - 1][j];
    for (Index p = depth; p < k; ++p) {
      sum = fma(broadcast(a[p]), load_packed(b + p * kPanelWidth, k * kPanelWidth, j), sum);
    }
    store(c + j * kLanes, sum);
  }
}

}  // namespace

void gemm_row(Context& context, const Gemm& arguments, Epilogue epilogue) {
  const Gemm& gemm = arguments;
  float* sums = context.scratch(0);
  Index column = 0;
  if constexpr (kVectorsPerPanel == 1) {
    for (; column + kPanelWidth < gemm.n; column += 2 * kPanelWidth) {
      multiply_row<2>(gemm.a, gemm.b + column * gemm.k, gemm.k, sums + column);
    }
  }
  for (; column < gemm.n; column += kPanelWidth) {
    multiply_row<1>(gemm.a, gemm.b + column * gemm.k, gemm.k, sums + column);
  }
  epilogue({sums, column, 0, 1, 0, gemm.n});
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
