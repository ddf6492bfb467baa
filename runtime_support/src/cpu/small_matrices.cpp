// Eliminates in as many matrices at once as a vector has lanes. Where they differ, a mask chooses.
#ifndef INGOT_TARGET
#include <ingot/small_matrices.h>

#include <type_traits>

#define INGOT_TARGET_SOURCE "cpu/small_matrices.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

void work_on_small_matrices(Context& context, const SmallMatrices<float>& arguments) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::run_across_lanes<float>)(context, arguments);
}

void work_on_small_matrices(Context& context, const SmallMatrices<double>& arguments) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::run_across_lanes<double>)(context, arguments);
}

}  // namespace ingot::INGOT_ABI
#else
#include "cpu/interleaved.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace small_matrix_detail {

template <typename Real>
void factor_lu(Interleaved<Real>& a, Index size, std::int32_t* info, std::int32_t* pivots) {
  using Vector = typename Interleaved<Real>::Vector;
  const auto number_of = [](Index row) { return static_cast<Real>(row + 1); };
  Vector first_zero{};
  for (Index k = 0; k < size; ++k) {
    Vector largest = abs(a[k][k]), best = Vector{} + number_of(k);
    for (Index row = k + 1; row < size; ++row) {
      const auto is_larger = abs(a[row][k]) > largest;
      largest = is_larger ? abs(a[row][k]) : largest;
      best = is_larger ? Vector{} + number_of(row) : best;
    }
    a.write_numbers(best, pivots + k, size);
    for (Index row = k + 1; row < size; ++row) {
      const auto is_best = best == number_of(row);
      for (Index column = 0; column < size; ++column) {
        const Vector upper = a[k][column], lower = a[row][column];
        a[k][column] = is_best ? lower : upper;
        a[row][column] = is_best ? upper : lower;
      }
    }
    const auto is_zero = a[k][k] == 0;
    first_zero = (is_zero & (first_zero == 0)) ? Vector{} + number_of(k) : first_zero;
    for (Index row = k + 1; row < size; ++row) {
      const Vector factor = is_zero ? a[row][k] : a[row][k] / a[k][k];
      a[row][k] = factor;
      for (Index column = k + 1; column < size; ++column)
        a[row][column] = is_zero ? a[row][column] : a[row][column] - factor * a[k][column];
    }
  }
  a.write_numbers(first_zero, info, 1);
}

template <typename Real>
void factor_cholesky(Interleaved<Real>& a, Index size, std::int32_t* info) {
  using Vector = typename Interleaved<Real>::Vector;
  Vector failed_at{};
  for (Index k = 0; k < size; ++k) {
    // A matrix stays as it was when it failed.
    const auto had_failed = failed_at != 0;
    for (Index column = k; column < size; ++column) {
      Vector rest = a[k][column];
      for (Index above = 0; above < k; ++above) rest -= a[above][k] * a[above][column];
      a[k][column] = had_failed ? a[k][column] : rest;
    }
    failed_at = (had_failed | (a[k][k] > 0)) ? failed_at : Vector{} + static_cast<Real>(k + 1);
    const Vector root = sqrt(a[k][k]);
    a[k][k] = failed_at == 0 ? root : a[k][k];
    for (Index column = k + 1; column < size; ++column)
      a[k][column] = failed_at == 0 ? a[k][column] / root : a[k][column];
  }
  a.write_numbers(failed_at, info, 1);
}

template <typename Real>
void solve(const SmallMatrices<Real>& system, Interleaved<Real>& a, Interleaved<Real>& b) {
  const bool is_upper = system.job == SmallMatrixJob::kSolveUpper;
  for (Index step = 0; step < system.size; ++step) {
    const Index row = is_upper ? system.size - 1 - step : step, first = is_upper ? row + 1 : 0;
    for (Index column = 0; column < system.columns; ++column) {
      auto rest = b[row][column];
      for (Index known = first; known < first + step; ++known)
        rest -= a[row][known] * b[known][column];
      b[row][column] = system.is_unit ? rest : rest / a[row][row];
    }
  }
}

template <typename Real>
void run_group(const SmallMatrices<Real>& all, Index first) {
  const Index count = min(all.matrices - first, Interleaved<Real>::kCount), size = all.size;
  const Index columns = all.triangle == nullptr ? size : all.columns;
  Interleaved<Real> data(all.data + first * size * columns, count, size, columns);
  if (all.job == SmallMatrixJob::kLu) {
    factor_lu(data, size, all.info + first, all.pivots + first * size);
  } else if (all.job == SmallMatrixJob::kCholesky) {
    factor_cholesky(data, size, all.info + first);
  } else {
    Interleaved<Real> triangle(all.triangle + first * size * size, count, size, size);
    solve(all, triangle, data);
  }
  data.write(all.data + first * size * columns);
}

template <typename Real>
void run_across_lanes(Context& context, const SmallMatrices<Real>& all) {
  constexpr Index kCount = Interleaved<Real>::kCount;
  const Index cost = kCount * all.size * all.size * (all.size + 8);
  parallel_for(context, ceil_div(all.matrices, kCount), cost, [&](Index begin, Index end) {
    for (Index group = begin; group < end; ++group) run_group(all, group * kCount);
  });
}

}  // namespace small_matrix_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
