// Factors and solves batches of dense, row-major matrices in place. T is real or complex.
#ifndef INGOT_LINEAR_ALGEBRA_H
#define INGOT_LINEAR_ALGEBRA_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/parallel.h>
#include <ingot/index.h>
#include <ingot/math.h>
#include <ingot/scalar.h>

#include <cstdint>
#include <utility>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

template <typename Real>
Real real_part(Real x) {
  return x;
}
template <typename Real>
Real real_part(Complex<Real> z) {
  return z.real;
}

template <typename Real>
Real conjugate(Real x) {
  return x;
}
template <typename Real>
Complex<Real> conjugate(Complex<Real> z) {
  return Complex<Real>(z.real, -z.imag);
}

/// What LAPACK chooses pivots by.
template <typename Real>
Real pivot_size(Real x) {
  return math::abs(x);
}
template <typename Real>
Real pivot_size(Complex<Real> z) {
  return math::abs(z.real) + math::abs(z.imag);
}

template <typename T>
void exchange(T* a, T* b, Index count) {
  for (Index k = 0; k < count; ++k) std::swap(a[k], b[k]);
}

/// The blocks have a fixed size so that -O2 turns them into vectors.
template <typename T>
void subtract_multiple(T* __restrict target, const T* __restrict source, T factor, Index count) {
  constexpr Index kBlock = 16;
  for (; count >= kBlock; count -= kBlock, target += kBlock, source += kBlock) {
    for (Index k = 0; k < kBlock; ++k) target[k] = target[k] - factor * source[k];
  }
  for (Index k = 0; k < count; ++k) target[k] = target[k] - factor * source[k];
}

template <typename Body>
void for_each_matrix(Context& context, Index matrices, Index cost, const Body& body) {
  parallel_for(context, matrices, cost, [&](Index begin, Index end) {
    for (Index matrix = begin; matrix < end; ++matrix) body(matrix);
  });
}

template <typename T>
std::int32_t factor_lu(T* a, std::int32_t* pivots, Index rows, Index columns) {
  std::int32_t info = 0;
  for (Index k = 0; k < min(rows, columns); ++k) {
    Index best = k;
    for (Index row = k + 1; row < rows; ++row) {
      if (pivot_size(a[row * columns + k]) > pivot_size(a[best * columns + k])) best = row;
    }
    pivots[k] = static_cast<std::int32_t>(best + 1);
    exchange(a + k * columns, a + best * columns, columns);
    const T* pivot = a + k * columns + k;
    if (*pivot == T(0)) {
      if (info == 0) info = static_cast<std::int32_t>(k + 1);
      continue;
    }
    for (Index row = k + 1; row < rows; ++row) {
      T* rest = a + row * columns + k;
      *rest = *rest / *pivot;
      subtract_multiple(rest + 1, pivot + 1, *rest, columns - k - 1);
    }
  }
  return info;
}

template <typename T>
std::int32_t factor_cholesky(T* a, Index size) {
  for (Index k = 0; k < size; ++k) {
    T* row = a + k * size;
    for (Index above = 0; above < k; ++above) {
      const T* source = a + above * size + k;
      subtract_multiple(row + k, source, conjugate(*source), size - k);
    }
    if (!(real_part(row[k]) > 0)) return static_cast<std::int32_t>(k + 1);
    row[k] = T(math::sqrt(real_part(row[k])));
    for (Index column = k + 1; column < size; ++column) row[column] = row[column] / row[k];
  }
  return 0;
}

template <typename T>
void solve_triangular(const T* a, T* b, Index size, Index columns, bool is_upper, bool is_unit) {
  for (Index step = 0; step < size; ++step) {
    const Index row = is_upper ? size - 1 - step : step, first = is_upper ? row + 1 : 0;
    T* unknowns = b + row * columns;
    for (Index known = first; known < first + step; ++known) {
      subtract_multiple(unknowns, b + known * columns, a[row * size + known], columns);
    }
    if (is_unit) continue;
    for (Index k = 0; k < columns; ++k) unknowns[k] = unknowns[k] / a[row * size + row];
  }
}

}  // namespace linear_algebra

/// Leaves L below the diagonal and U in the rest. As in LAPACK, row k was exchanged with row
/// `pivots[k] - 1`, and `info` is the number of the first zero pivot, from 1, or else 0.
template <typename T>
void factor_lu(Context& context, T* a, std::int32_t* pivots, std::int32_t* info, Index matrices,
               Index rows, Index columns) {
  const Index steps = min(rows, columns);
  linear_algebra::for_each_matrix(context, matrices, rows * columns * steps, [&](Index k) {
    info[k] = linear_algebra::factor_lu(a + k * rows * columns, pivots + k * steps, rows, columns);
  });
}

/// Replaces the upper triangle of A by the U for which A = U* U. `info` is the order of the first
/// leading minor that is not positive, or else 0.
template <typename T>
void factor_cholesky(Context& context, T* a, std::int32_t* info, Index matrices, Index size) {
  linear_algebra::for_each_matrix(context, matrices, size * size * size, [&](Index k) {
    info[k] = linear_algebra::factor_cholesky(a + k * size * size, size);
  });
}

/// Replaces B by the X for which A X = B. It reads one triangle of A, and takes the diagonal to be
/// ones if `is_unit` is set.
template <typename T>
void solve_triangular(Context& context, const T* a, T* b, Index matrices, Index size, Index columns,
                      bool is_upper, bool is_unit) {
  linear_algebra::for_each_matrix(context, matrices, size * size * columns, [&](Index k) {
    linear_algebra::solve_triangular(a + k * size * size, b + k * size * columns, size, columns,
                                     is_upper, is_unit);
  });
}

/// Repeats the first `count` exchanges of `factor_lu` on the rows of B, or undoes them.
template <typename T>
void exchange_rows(Context& context, const std::int32_t* pivots, T* b, Index matrices, Index count,
                   Index rows, Index columns, bool is_undoing) {
  for (Index matrix = 0; matrix < matrices; ++matrix, pivots += count, b += rows * columns) {
    for (Index step = 0; step < count; ++step) {
      const Index row = is_undoing ? count - 1 - step : step, other = Index{pivots[row]} - 1;
      if (other < 0 || other >= rows) {
        context.raise("a pivot must be between 1 and the number of rows");
        return;
      }
      linear_algebra::exchange(b + row * columns, b + other * columns, columns);
    }
  }
}

}  // namespace ingot::INGOT_ABI

#endif
