// The functions of linear_algebra.h for many small, square, real matrices: each lane of a vector
// works on another. Real is float or double.
#ifndef INGOT_SMALL_MATRICES_H
#define INGOT_SMALL_MATRICES_H

#include <ingot/cpu/context.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

constexpr Index kMaxSmallMatrixSize = 16;

constexpr bool are_small_matrices(Index matrices, Index size) {
  return matrices >= 4 && size <= kMaxSmallMatrixSize;
}

/// Whether real_product takes dense [m, k] by [k, n] matrices in that way too.
constexpr bool are_small_products(Index matrices, Index m, Index n, Index k) {
  return matrices >= 8 && max(m, max(n, k)) <= 12;
}

enum class SmallMatrixJob { kLu, kCholesky, kSolveUpper, kSolveLower };

template <typename Real>
struct SmallMatrices {
  SmallMatrixJob job = SmallMatrixJob::kLu;
  Index matrices = 0, size = 0;
  Real* data = nullptr;  ///< What is factored, or the right-hand sides.
  std::int32_t *info = nullptr, *pivots = nullptr;
  // Of a system: at most kMaxSmallMatrixSize columns.
  const Real* triangle = nullptr;
  Index columns = 0;
  bool is_unit = false;
};

void work_on_small_matrices(Context& context, const SmallMatrices<float>& arguments);
void work_on_small_matrices(Context& context, const SmallMatrices<double>& arguments);

}  // namespace ingot::INGOT_ABI

#endif
