// The functions of ingot/linear_algebra.h on a device. Each eliminates 32 rows at a time, and then
// lets the whole device update the rest, so a batch takes no more launches than one matrix.
#ifndef INGOT_CUDA_LINEAR_ALGEBRA_H
#define INGOT_CUDA_LINEAR_ALGEBRA_H

#include <ingot/cuda/items.h>
#include <ingot/real_or_complex.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

namespace {
namespace matrix_detail {

using linear_algebra::conjugate;
using linear_algebra::pivot_size;
using linear_algebra::real_part;
using linear_algebra::RealOf;

constexpr Index kPanel = 32;
/// A larger matrix gets a block for its panel, and not a warp.
constexpr Index kMaxWarpRows = 64;
constexpr int kPanelThreads = 512;

/// The same part of each matrix of a batch, or its adjoint.
template <typename T>
struct Blocks {
  T* start;
  Index matrix_stride, row_stride;
  bool is_adjoint = false;

  INGOT_HOST_DEVICE Blocks from(Index row, Index column) const {
    return {start + row * row_stride + column, matrix_stride, row_stride};
  }
  Blocks<const T> read(bool as_adjoint = false) const {
    return {start, matrix_stride, row_stride, as_adjoint};
  }
  __device__ T& stored(Index matrix, Index row, Index column) const {
    return start[matrix * matrix_stride + row * row_stride + column];
  }
  __device__ auto at(Index matrix, Index row, Index column) const {
    return is_adjoint ? conjugate(stored(matrix, column, row)) : stored(matrix, row, column);
  }
};

/// c -= a b, for an `a` of [m, k] and a `b` of [k, n].
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    subtract_products(Blocks<T> c, Blocks<const T> a, Blocks<const T> b, Index matrices, Index m,
                      Index n, int k) {
  Items<>::for_each(matrices * m * n, [&](Index item) {
    const Index column = item % n, row = item / n % m, matrix = item / n / m;
    T sum(0);
#pragma unroll 8
    for (int term = 0; term < k; ++term)
      sum = sum + a.at(matrix, row, term) * b.stored(matrix, term, column);
    c.stored(matrix, row, column) = c.stored(matrix, row, column) - sum;
  });
}

template <typename T>
void subtract_product(Frame& call, Blocks<T> c, Blocks<const T> a, Blocks<const T> b,
                      Index matrices, Index m, Index n, Index k) {
  call.launch(subtract_products<T>, Items<>::grid(matrices * m * n), c, a, b, matrices, m, n,
              static_cast<int>(k));
}

/// A warp for each column of `b`, and a lane for each of its at most 32 rows.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    substitute(Blocks<const T> a, Blocks<T> b, Index matrices, int size, Index columns,
               bool is_upper, bool is_unit) {
  Items<32>::for_each(matrices * columns, [&](Index item) {
    const Index column = item % columns, matrix = item / columns;
    const auto row = static_cast<int>(Items<32>::Team::member());
    T x = row < size ? b.stored(matrix, row, column) : T(0);
#pragma unroll 4
    for (int step = 0; step < size; ++step) {
      const int known = is_upper ? size - 1 - step : step;
      const bool is_open = row < size && (is_upper ? row <= known : row >= known);
      const T factor = is_open ? a.at(matrix, row, known) : T(0);
      if (row == known && !is_unit) x = x / factor;
      const T solved = from_lane(x, known);
      if (is_open && row != known) x = x - factor * solved;
    }
    if (row < size) b.stored(matrix, row, column) = x;
  });
}

template <typename T>
void solve_panel(Frame& call, Blocks<const T> a, Blocks<T> b, Index matrices, Index size,
                 Index columns, bool is_upper, bool is_unit) {
  call.launch(substitute<T>, Items<32>::grid(matrices * columns), a, b, matrices,
              static_cast<int>(size), columns, is_upper, is_unit);
}

/// The first of the largest elements at or below the diagonal. A NaN counts only on the diagonal.
template <typename Team, typename T>
__device__ Index find_pivot(const Blocks<T>& a, Index matrix, Index rows, Index k) {
  struct Candidate {
    RealOf<T> size;
    Index row;
  };
  const auto better = [](Candidate x, Candidate y) {
    return y.size > x.size || (y.size == x.size && y.row < x.row) ? y : x;
  };
  Candidate best = {-1, k};
  for (Index row = k + Team::member(); row < rows; row += Team::kMembers) {
    const RealOf<T> size = pivot_size(a.stored(matrix, row, k));
    best = better(best, {row == k && math::is_nan(size) ? RealOf<T>{kInfinity} : size, row});
  }
  return Team::reduce(best, better).row;
}

/// Eliminates below the diagonal in columns `first` to `end`, and exchanges whole rows.
template <typename T, int kTeam>
__global__ void __launch_bounds__(Items<kTeam>::kThreads)
    factor_lu_panel(Blocks<T> a, std::int32_t* pivots, std::int32_t* info, Index matrices,
                    Index rows, Index columns, Index first, Index end) {
  using Team = typename Items<kTeam>::Team;
  Items<kTeam>::for_each(matrices, [&](Index matrix) {
    if (first == 0 && Team::member() == 0) info[matrix] = 0;
    for (Index k = first; k < end; ++k) {
      const Index best = find_pivot<Team>(a, matrix, rows, k);
      Team::wait();
      for (Index column = Team::member(); best != k && column < columns; column += kTeam) {
        const T upper = a.stored(matrix, k, column);
        a.stored(matrix, k, column) = a.stored(matrix, best, column);
        a.stored(matrix, best, column) = upper;
      }
      Team::wait();
      const T pivot = a.stored(matrix, k, k);
      if (Team::member() == 0) {
        pivots[matrix * ingot::min(rows, columns) + k] = static_cast<std::int32_t>(best + 1);
        if (pivot == T(0) && info[matrix] == 0) info[matrix] = static_cast<std::int32_t>(k + 1);
      }
      if (pivot == T(0)) continue;
      for (Index row = k + 1 + Team::member(); row < rows; row += kTeam)
        a.stored(matrix, row, k) = a.stored(matrix, row, k) / pivot;
      Team::wait();
      const Index column = k + 1 + Team::member() % 32;
      const T above = column < end ? a.stored(matrix, k, column) : T(0);
      constexpr int kAtOnce = 4, kWarps = kTeam / 32;
      for (Index top = k + 1 + Team::member() / 32; column < end && top < rows;
           top += kAtOnce * kWarps) {
        T updated[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const Index row = top + i * kWarps < rows ? top + i * kWarps : top;
          updated[i] = a.stored(matrix, row, column) - a.stored(matrix, row, k) * above;
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (top + i * kWarps < rows) a.stored(matrix, top + i * kWarps, column) = updated[i];
        }
      }
      Team::wait();
    }
  });
}

/// A warp for each block on the diagonal, and a lane for each of its columns.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    factor_cholesky_panel(Blocks<T> a, std::int32_t* info, Index matrices, Index first, int size) {
  Items<32>::for_each(matrices, [&](Index matrix) {
    const auto column = static_cast<int>(Items<32>::Team::member());
    Index failure = first == 0 ? 0 : info[matrix];
    T x[kPanel];
#pragma unroll
    for (int row = 0; row < kPanel; ++row)
      x[row] = row <= column && column < size ? a.stored(matrix, row, column) : T(0);
#pragma unroll
    for (int k = 0; k < kPanel; ++k) {
      if (k >= size || failure != 0) continue;
      const RealOf<T> square = real_part(from_lane(x[k], k));
      if (!(square > 0)) failure = first + k + 1;
      const T root = T(math::sqrt(square));
      if (failure == 0) x[k] = column == k ? root : x[k] / root;
      if (k <= column && column < size) a.stored(matrix, k, column) = x[k];
#pragma unroll
      for (int row = k + 1; row < kPanel; ++row) {
        if (row < size) x[row] = x[row] - conjugate(from_lane(x[k], row)) * x[k];
      }
    }
    __syncwarp();
    if (column == 0) info[matrix] = static_cast<std::int32_t>(failure);
  });
}

/// A thread for each column.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    exchange(KernelContext context, const std::int32_t* pivots, Blocks<T> b, Index matrices,
             Index count, Index rows, Index columns, bool is_undoing) {
  Items<>::for_each(matrices * columns, [&](Index item) {
    const Index column = item % columns, matrix = item / columns;
    for (Index step = 0; step < count; ++step) {
      const Index row = is_undoing ? count - 1 - step : step;
      const Index other = Index{pivots[matrix * count + row]} - 1;
      if (other < 0 || other >= rows)
        return context.raise("a pivot must be between 1 and the number of rows");
      const T own = b.stored(matrix, row, column);
      b.stored(matrix, row, column) = b.stored(matrix, other, column);
      b.stored(matrix, other, column) = own;
    }
  });
}

inline void clear_info(Frame& call, std::int32_t* info, Index matrices) {
  if (call.has_failed() || matrices == 0) return;
  call.proceed(
      check(cudaMemsetAsync(info, 0, matrices * sizeof *info, call.stream()), "clear memory"));
}

}  // namespace matrix_detail

template <typename T>
void factor_lu(Frame& call, T* data, std::int32_t* pivots, std::int32_t* info, Index matrices,
               Index rows, Index columns) {
  namespace detail = matrix_detail;
  const detail::Blocks<T> a = {data, rows * columns, columns};
  const bool is_small = rows <= detail::kMaxWarpRows;
  if (min(rows, columns) == 0) detail::clear_info(call, info, matrices);
  for (Index first = 0, end = 0; first < min(rows, columns); first = end) {
    end = min(first + detail::kPanel, min(rows, columns));
    call.launch(is_small ? detail::factor_lu_panel<T, 32>
                         : detail::factor_lu_panel<T, detail::kPanelThreads>,
                is_small ? Items<32>::grid(matrices) : Items<detail::kPanelThreads>::grid(matrices),
                a, pivots, info, matrices, rows, columns, first, end);
    detail::solve_panel(call, a.from(first, first).read(), a.from(first, end), matrices,
                        end - first, columns - end, /*is_upper=*/false, /*is_unit=*/true);
    detail::subtract_product(call, a.from(end, end), a.from(end, first).read(),
                             a.from(first, end).read(), matrices, rows - end, columns - end,
                             end - first);
  }
}

template <typename T>
void factor_cholesky(Frame& call, T* data, std::int32_t* info, Index matrices, Index size) {
  namespace detail = matrix_detail;
  const detail::Blocks<T> a = {data, size * size, size};
  if (size == 0) detail::clear_info(call, info, matrices);
  for (Index first = 0, end = 0; first < size; first = end) {
    end = min(first + detail::kPanel, size);
    const detail::Blocks<T> corner = a.from(first, first), beside = a.from(first, end);
    call.launch(detail::factor_cholesky_panel<T>, Items<32>::grid(matrices), corner, info, matrices,
                first, static_cast<int>(end - first));
    detail::solve_panel(call, corner.read(/*as_adjoint=*/true), beside, matrices, end - first,
                        size - end, /*is_upper=*/false, /*is_unit=*/false);
    detail::subtract_product(call, a.from(end, end), beside.read(/*as_adjoint=*/true),
                             beside.read(), matrices, size - end, size - end, end - first);
  }
}

template <typename T>
void solve_triangular(Frame& call, const T* triangle, T* data, Index matrices, Index size,
                      Index columns, bool is_upper, bool is_unit) {
  namespace detail = matrix_detail;
  const detail::Blocks<const T> a = {triangle, size * size, size};
  const detail::Blocks<T> b = {data, size * columns, columns};
  for (Index solved = 0, count = 0; solved < size; solved += count) {
    count = min(detail::kPanel, size - solved);
    const Index top = is_upper ? size - solved - count : solved, rest = is_upper ? 0 : top + count;
    detail::solve_panel(call, a.from(top, top), b.from(top, 0), matrices, count, columns, is_upper,
                        is_unit);
    detail::subtract_product(call, b.from(rest, 0), a.from(rest, top), b.from(top, 0).read(),
                             matrices, size - solved - count, columns, count);
  }
}

template <typename T>
void exchange_rows(Frame& call, const std::int32_t* pivots, T* b, Index matrices, Index count,
                   Index rows, Index columns, bool is_undoing) {
  call.launch(matrix_detail::exchange<T>, Items<>::grid(matrices * columns),
              call.kernel_context(""), pivots, matrix_detail::Blocks<T>{b, rows * columns, columns},
              matrices, count, rows, columns, is_undoing);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
