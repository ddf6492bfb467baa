// Factors and solves batches of dense, row-major matrices in place. T is real or complex.
#ifndef INGOT_LINEAR_ALGEBRA_H
#define INGOT_LINEAR_ALGEBRA_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/parallel.h>
#include <ingot/index.h>
#include <ingot/math.h>
#include <ingot/real_or_complex.h>
#include <ingot/real_product.h>
#include <ingot/scalar.h>
#include <ingot/small_matrices.h>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

template <typename T>
void exchange(T* a, T* b, Index count) {
  for (Index k = 0; k < count; ++k) std::swap(a[k], b[k]);
}

/// Calls `body` for each index below `count`, in runs of fixed sizes that -O2 turns into vectors.
template <typename Body>
[[gnu::always_inline]] inline void in_runs(Index count, const Body& body) {
  Index at = 0;
  for (; at + 16 <= count; at += 16) {
#pragma GCC unroll 16
    for (Index k = 0; k < 16; ++k) body(at + k);
  }
  for (; at + 4 <= count; at += 4) {
#pragma GCC unroll 4
    for (Index k = 0; k < 4; ++k) body(at + k);
  }
  for (; at < count; ++at) body(at);
}

template <typename T>
void subtract_multiple(T* __restrict target, const T* __restrict source, T factor, Index count) {
  in_runs(count, [=](Index k) { target[k] = target[k] - factor * source[k]; });
}

template <typename T>
void divide(T* target, T divisor, Index count) {
  in_runs(count, [=](Index k) { target[k] = target[k] / divisor; });
}

/// Threads share out the matrices, or else the products within the only one.
template <typename Body>
void for_each_matrix(Context& context, Index matrices, std::int64_t cost, const Body& body) {
  if (matrices == 1) {
    body(context, 0);
    return;
  }
  parallel_for(context, matrices, cost, [&](Index begin, Index end) {
    Context alone(nullptr, nullptr);
    for (Index matrix = begin; matrix < end; ++matrix) body(alone, matrix);
  });
}

/// How many rows are eliminated one by one. What such blocks do to each other is a matrix product,
/// which complex numbers lack: their matrix is one block.
template <typename T>
constexpr Index kBlockRows = std::is_floating_point_v<T> ? 24 : INT32_MAX;

template <typename T>
struct Submatrix {
  T* start;
  Index row_stride, column_stride = 1;
};

/// c -= a b, for an `a` of [m, k] and a `b` of [k, n].
template <typename T>
void subtract_product(Context& context, Submatrix<T> c, Submatrix<const T> a, Submatrix<const T> b,
                      Index m, Index n, Index k) {
  if constexpr (std::is_floating_point_v<T>) {
    if (k == 0) return;
    RealProduct<T> product{m, n, k};
    product.a = a.start;
    product.a_row_stride = a.row_stride;
    product.a_column_stride = a.column_stride;
    product.b = b.start;
    product.b_row_stride = b.row_stride;
    product.b_column_stride = b.column_stride;
    product.c = c.start;
    product.c_row_stride = c.row_stride;
    product.subtracts = true;
    real_product(context, product);
  }
}

/// Eliminates below the diagonal in column `k`, as far right as `end`. False for a zero pivot.
template <typename T>
bool eliminate(T* a, std::int32_t* pivots, Index rows, Index columns, Index k, Index end) {
  Index best = k;
  for (Index row = k + 1; row < rows; ++row) {
    if (pivot_size(a[row * columns + k]) > pivot_size(a[best * columns + k])) best = row;
  }
  pivots[k] = static_cast<std::int32_t>(best + 1);
  exchange(a + k * columns, a + best * columns, columns);
  const T* pivot = a + k * columns + k;
  if (*pivot == T(0)) return false;
  for (Index row = k + 1; row < rows; ++row) {
    T* rest = a + row * columns + k;
    *rest = *rest / *pivot;
    subtract_multiple(rest + 1, pivot + 1, *rest, end - k - 1);
  }
  return true;
}

template <typename T>
std::int32_t factor_lu(Context& context, T* a, std::int32_t* pivots, Index rows, Index columns) {
  const auto at = [&](Index row, Index column) { return a + row * columns + column; };
  std::int32_t info = 0;
  for (Index first = 0, end = 0; first < min(rows, columns); first = end) {
    end = min(first + kBlockRows<T>, min(rows, columns));
    for (Index k = first; k < end; ++k) {
      const bool has_pivot = eliminate(a, pivots, rows, columns, k, end);
      if (!has_pivot && info == 0) info = static_cast<std::int32_t>(k + 1);
    }
    for (Index row = first + 1; row < end; ++row) {
      for (Index above = first; above < row; ++above) {
        subtract_multiple(at(row, end), at(above, end), *at(row, above), columns - end);
      }
    }
    if (end == rows) break;
    subtract_product<T>(context, {at(end, end), columns}, {at(end, first), columns},
                        {at(first, end), columns}, rows - end, columns - end, end - first);
  }
  return info;
}

template <typename T>
std::int32_t factor_cholesky(Context& context, T* a, Index size) {
  for (Index first = 0, end = 0; first < size; first = end) {
    end = min(first + kBlockRows<T>, size);
    subtract_product<T>(context, {a + first * size + first, size}, {a + first, 1, size},
                        {a + first, size}, end - first, size - first, first);
    for (Index k = first; k < end; ++k) {
      T* row = a + k * size;
      for (Index above = first; above < k; ++above) {
        const T* source = a + above * size + k;
        subtract_multiple(row + k, source, conjugate(*source), size - k);
      }
      if (!(real_part(row[k]) > 0)) return static_cast<std::int32_t>(k + 1);
      row[k] = T(math::sqrt(real_part(row[k])));
      divide(row + k + 1, row[k], size - k - 1);
    }
  }
  return 0;
}

template <typename T>
void solve_triangular(Context& context, const T* a, T* b, Index size, Index columns, bool is_upper,
                      bool is_unit) {
  for (Index solved = 0, count = 0; solved < size; solved += count) {
    count = min(kBlockRows<T>, size - solved);
    const Index top = is_upper ? size - solved - count : solved;
    const Index first_solved = is_upper ? top + count : 0;
    subtract_product<T>(context, {b + top * columns, columns},
                        {a + top * size + first_solved, size},
                        {b + first_solved * columns, columns}, count, columns, solved);
    for (Index step = 0; step < count; ++step) {
      const Index row = top + (is_upper ? count - 1 - step : step),
                  first = is_upper ? row + 1 : top;
      T* unknowns = b + row * columns;
      for (Index known = first; known < first + step; ++known) {
        subtract_multiple(unknowns, b + known * columns, a[row * size + known], columns);
      }
      if (!is_unit) divide(unknowns, a[row * size + row], columns);
    }
  }
}

}  // namespace linear_algebra

/// Leaves L below the diagonal and U in the rest. As in LAPACK, row k was exchanged with row
/// `pivots[k] - 1`, and `info` is the number of the first zero pivot, from 1, or else 0.
template <typename T>
void factor_lu(Context& context, T* a, std::int32_t* pivots, std::int32_t* info, Index matrices,
               Index rows, Index columns) {
  if constexpr (std::is_floating_point_v<T>) {
    if (rows == columns && are_small_matrices(matrices, rows))
      return work_on_small_matrices(
          context, SmallMatrices<T>{SmallMatrixJob::kLu, matrices, rows, a, info, pivots});
  }
  const Index steps = min(rows, columns);
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{rows} * columns * steps, [&](Context& own, Index k) {
        info[k] = linear_algebra::factor_lu(own, a + k * rows * columns, pivots + k * steps, rows,
                                            columns);
      });
}

/// Replaces the upper triangle of A by the U for which A = U* U, and spoils the rest. `info` is the
/// order of the first leading minor that is not positive, or else 0.
template <typename T>
void factor_cholesky(Context& context, T* a, std::int32_t* info, Index matrices, Index size) {
  if constexpr (std::is_floating_point_v<T>) {
    if (are_small_matrices(matrices, size))
      return work_on_small_matrices(
          context, SmallMatrices<T>{SmallMatrixJob::kCholesky, matrices, size, a, info});
  }
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{size} * size * size, [&](Context& own, Index k) {
        info[k] = linear_algebra::factor_cholesky(own, a + k * size * size, size);
      });
}

/// Replaces B by the X for which A X = B. It reads one triangle of A, and takes the diagonal to be
/// ones if `is_unit` is set.
template <typename T>
void solve_triangular(Context& context, const T* a, T* b, Index matrices, Index size, Index columns,
                      bool is_upper, bool is_unit) {
  if constexpr (std::is_floating_point_v<T>) {
    const SmallMatrixJob job = is_upper ? SmallMatrixJob::kSolveUpper : SmallMatrixJob::kSolveLower;
    if (are_small_matrices(matrices, max(size, columns)))
      return work_on_small_matrices(
          context, SmallMatrices<T>{job, matrices, size, b, nullptr, nullptr, a, columns, is_unit});
  }
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{size} * size * columns, [&](Context& own, Index k) {
        linear_algebra::solve_triangular(own, a + k * size * size, b + k * size * columns, size,
                                         columns, is_upper, is_unit);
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
