// Multiplies in register tiles, by a strip of B at a time that stays in L1.
#ifndef INGOT_TARGET
#include <ingot/real_product.h>
#include <ingot/small_matrices.h>

#include <type_traits>

#include "cpu/blocking.h"

#define INGOT_TARGET_SOURCE "cpu/real_product.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

void real_product(Context& context, const RealProduct<float>& arguments) {
  INGOT_FOR_ISA(best_isa(), multiply_reals<float>)(context, arguments);
}

void real_product(Context& context, const RealProduct<double>& arguments) {
  INGOT_FOR_ISA(best_isa(), multiply_reals<double>)(context, arguments);
}

}  // namespace ingot::INGOT_ABI
#else
#include "cpu/interleaved.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

// Both precisions' functions, as overloads.
using float64::fma;
using float64::load;
using float64::store;
using INGOT_TARGET_NAMESPACE::fma;
using INGOT_TARGET_NAMESPACE::load;
using INGOT_TARGET_NAMESPACE::store;

/// One pass over the depth, for some rows and the columns of a register tile.
template <typename Real>
struct RealStrip {
  using Vector = std::conditional_t<std::is_same_v<Real, float>, Vec, float64::Vec>;
  static constexpr Index kCount = sizeof(Vector) / sizeof(Real);
  static constexpr int kRows = 6, kVectors = kVectorRegisters == 32 ? 4 : 2;
  static constexpr Index kColumns = kVectors * kCount;
  /// As deep as fills 24 KiB.
  static constexpr Index kDepth = min(24576 / (kVectors * sizeof(Vector)), 256);

  const Real* a;
  Index a_row_stride, a_column_stride;
  const Real* b;  ///< Its rows hold whole vectors.
  Index b_row_stride;
  Real* c;
  Index c_row_stride;
  Index depth, columns;
  bool subtracts, accumulates;

  template <int kHeight, int kWidth>
  void multiply_tile(Index row) const {
    Vector sums[kHeight][kWidth] = {};
    const Real* left = a + row * a_row_stride;
    for (Index step = 0; step < depth; ++step) {
      Vector right[kWidth];
#pragma GCC unroll 4
      for (int j = 0; j < kWidth; ++j) right[j] = load(b + step * b_row_stride + j * kCount);
#pragma GCC unroll 8
      for (int i = 0; i < kHeight; ++i) {
        const Vector factor = left[i * a_row_stride + step * a_column_stride] - Vector{};
#pragma GCC unroll 4
        for (int j = 0; j < kWidth; ++j) sums[i][j] = fma(factor, right[j], sums[i][j]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kHeight; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kWidth; ++j) {
        Real* target = c + (row + i) * c_row_stride + j * kCount;
        const Index count = j + 1 < kWidth ? kCount : columns - j * kCount;
        const Vector sum = subtracts ? -sums[i][j] : sums[i][j];
        store(target, accumulates ? load(target, count) + sum : sum, count);
      }
    }
  }

  template <int kWidth = kVectors>
  void multiply(Index rows) const {
    if constexpr (kWidth > 1) {
      if (columns <= (kWidth - 1) * kCount) return multiply<kWidth - 1>(rows);
    }
    Index row = 0;
    for (; row + kRows <= rows; row += kRows) multiply_tile<kRows, kWidth>(row);
    for (; row + 2 <= rows; row += 2) multiply_tile<2, kWidth>(row);
    if (row < rows) multiply_tile<1, kWidth>(row);
  }

  /// Copies B to `packed` and reads it there from then on.
  void pack(Index column_stride, Real* packed) {
    for (Index step = 0; step < depth; ++step) {
      const Real* source = b + step * b_row_stride;
      for (Index column = 0; column < columns; column += kCount) {
        Real* target = packed + step * kColumns + column;
        if (column_stride == 1) {
          store(target, load(source + column, columns - column));
          continue;
        }
        store(target, Vector{});
        for (Index lane = 0; lane < min(kCount, columns - column); ++lane) {
          target[lane] = source[(column + lane) * column_stride];
        }
      }
    }
    b = packed;
    b_row_stride = kColumns;
  }
};

/// The whole of one matrix of `product`, on this thread.
template <typename Real>
void multiply_block(const RealProduct<Real>& product) {
  using Strip = RealStrip<Real>;
  alignas(64) Real packed[Strip::kDepth * Strip::kColumns];
  const Partition passes = partition(product.k, 1, Strip::kDepth);
  for (Index pass = 0; pass < passes.parts; ++pass) {
    const Index first = passes.begin(pass);
    for (Index column = 0; column < product.n; column += Strip::kColumns) {
      Strip strip{product.a + first * product.a_column_stride,
                  product.a_row_stride,
                  product.a_column_stride,
                  product.b + first * product.b_row_stride + column * product.b_column_stride,
                  product.b_row_stride,
                  product.c + column,
                  product.c_row_stride,
                  passes.begin(pass + 1) - first,
                  min(Strip::kColumns, product.n - column),
                  product.subtracts,
                  product.subtracts || pass > 0};
      const bool is_readable = product.b_column_stride == 1 && strip.columns % Strip::kCount == 0;
      if (!is_readable || product.m > 2 * Strip::kRows) strip.pack(product.b_column_stride, packed);
      strip.multiply(product.m);
    }
  }
}

/// Whether each of `rows` by `columns` matrices is dense, in either order, and follows the last.
bool is_dense_batch(Index rows, Index columns, Index row_stride, Index column_stride,
                    Index stride) {
  const bool by_rows = (rows == 1 || row_stride == columns) && (columns == 1 || column_stride == 1);
  return stride == rows * columns && (by_rows || (row_stride == 1 && column_stride == rows));
}

template <typename Real>
bool suits_lanes(const RealProduct<Real>& p) {
  return p.outer_batches == 1 && !p.subtracts && p.c_row_stride == p.n &&
         are_small_products(p.inner_batches, p.m, p.n, p.k) &&
         is_dense_batch(p.m, p.k, p.a_row_stride, p.a_column_stride, p.a_inner_stride) &&
         is_dense_batch(p.k, p.n, p.b_row_stride, p.b_column_stride, p.b_inner_stride);
}

/// As many matrices from `first` on as a vector has lanes.
template <typename Real>
void multiply_across_lanes(const RealProduct<Real>& p, Index first) {
  using Matrices = small_matrix_detail::Interleaved<Real>;
  const Index count = min(p.inner_batches - first, Matrices::kCount);
  Matrices a(p.a + first * p.a_inner_stride, count, p.m, p.k);
  Matrices b(p.b + first * p.b_inner_stride, count, p.k, p.n), c(count, p.m, p.n);
  for (Index i = 0; i < p.m; ++i) {
    for (Index j = 0; j < p.n; ++j) {
      typename Matrices::Vector sum{};
      for (Index step = 0; step < p.k; ++step) {
        sum = fma(a[0][i * p.a_row_stride + step * p.a_column_stride],
                  b[0][step * p.b_row_stride + j * p.b_column_stride], sum);
      }
      c[i][j] = sum;
    }
  }
  c.write(p.c + first * p.m * p.n);
}

template <typename Real>
void multiply_reals(Context& context, const RealProduct<Real>& whole) {
  using Strip = RealStrip<Real>;
  const Index batches = whole.outer_batches * whole.inner_batches;
  if (batches == 0 || whole.m == 0 || whole.n == 0) return;
  if (suits_lanes(whole)) {
    parallel_for(context, ceil_div(batches, Strip::kCount),
                 Strip::kCount * whole.m * whole.n * (whole.k + 4), [&](Index begin, Index end) {
                   for (Index group = begin; group < end; ++group)
                     multiply_across_lanes(whole, group * Strip::kCount);
                 });
    return;
  }
  const Partition rows = partition(whole.m, Strip::kRows, 32 * Strip::kRows);
  const Index threads = product_threads(context, batches, whole.m, whole.n, whole.k);
  Partition columns = partition(whole.n, Strip::kColumns, 512);
  columns.parts = max(columns.parts, min(ceil_div(threads, batches * rows.parts), columns.units()));

  const Index per_batch = rows.parts * columns.parts;
  const auto run = [&](Index task) {
    const Index batch = task / per_batch;
    const Index outer = batch / whole.inner_batches, inner = batch % whole.inner_batches;
    const Index row_part = task % per_batch / columns.parts, column_part = task % columns.parts;
    const Index row = rows.begin(row_part), column = columns.begin(column_part);
    RealProduct<Real> block = whole;
    block.m = rows.begin(row_part + 1) - row;
    block.n = columns.begin(column_part + 1) - column;
    block.a +=
        outer * whole.a_outer_stride + inner * whole.a_inner_stride + row * whole.a_row_stride;
    block.b += outer * whole.b_outer_stride + inner * whole.b_inner_stride +
               column * whole.b_column_stride;
    block.c += (batch * whole.m + row) * whole.c_row_stride + column;
    multiply_block(block);
  };
  const Index tasks = batches * per_batch;
  const std::int64_t cost =
      threads == 1 ? 1 : std::int64_t{whole.m * whole.n / per_batch + 1} * (whole.k + 16);
  parallel_for(context, tasks, cost, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) run(task);
  });
}

}  // namespace
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
