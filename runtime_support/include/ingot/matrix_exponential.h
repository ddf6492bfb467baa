// The exponential of dense, square matrices, by scaling and squaring. T is real or complex.
#ifndef INGOT_MATRIX_EXPONENTIAL_H
#define INGOT_MATRIX_EXPONENTIAL_H

#include <ingot/linear_algebra.h>
#include <ingot/taylor_series.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

/// `Size` is an Index, or a constant that lets the loops unroll.
template <typename T, typename Size>
void multiply_squares(Context& context, const T* __restrict a, const T* __restrict b,
                      T* __restrict c, Size size) {
  if constexpr (std::is_floating_point_v<T> && std::is_same_v<Size, Index>) {
    real_product(context, RealProduct<T>{size, size, size, 1, 1, a, size, 1, 0, 0, b, size, 1, 0, 0,
                                         c, size});
  } else {
    std::fill_n(c, size * size, T(0));
    for (Index row = 0; row < size; ++row) {
      for (Index k = 0; k < size; ++k)
        subtract_multiple(c + row * size, b + k * size, -a[row * size + k], size);
    }
  }
}

/// Taylor's series, as a polynomial in the fourth power whose coefficients hold the lower ones.
template <typename T, typename Size>
void exponentiate(Context& context, T* a, T* work, Size size) {
  using Real = decltype(real_part(T{}));
  constexpr auto kFactors = inverse_factorials();
  constexpr double kMostNorm = kMostTaylorNorm<Real>;
  const Index count = size * size;
  double norm = 0;
  for (Index row = 0; row < size; ++row) {
    double sum = 0;
    for (Index k = 0; k < size; ++k) sum += pivot_size(a[row * size + k]);
    norm = sum > norm || std::isnan(sum) ? sum : norm;
  }
  if (!std::isfinite(norm)) {
    std::fill_n(a, count, T(std::numeric_limits<Real>::quiet_NaN()));
    return;
  }
  const int squarings = norm > kMostNorm ? std::ilogb(norm / kMostNorm) + 1 : 0;
  const T scale(static_cast<Real>(squarings == 0 ? 1 : std::ldexp(1.0, -squarings)));
  const auto power = [&](int exponent) { return work + (exponent - 1) * count; };
  for (Index at = 0; at < count; ++at) power(1)[at] = a[at] * scale;
  for (int k = 2; k <= kTaylorPowers; ++k)
    multiply_squares(context, power(k - 1), power(1), power(k), size);
  T *sum = a, *next = power(kTaylorPowers + 1);
  std::fill_n(sum, count, T(0));
  for (int first = kTaylorTerms - kTaylorPowers;; first -= kTaylorPowers) {
    for (int k = kTaylorPowers - 1; k > 0; --k)
      subtract_multiple(sum, power(k), T(static_cast<Real>(-kFactors[first + k])), count);
    for (Index at = 0; at < count; at += size + 1)
      sum[at] = sum[at] + T(static_cast<Real>(kFactors[first]));
    if (first == 0) break;
    multiply_squares(context, sum, power(kTaylorPowers), next, size);
    std::swap(sum, next);
  }
  for (int k = 0; k < squarings; ++k) {
    multiply_squares(context, sum, sum, next, size);
    std::swap(sum, next);
  }
  if (sum != a) std::copy_n(sum, count, a);
}

}  // namespace linear_algebra

/// In place. `work` is five times as large as `a`.
template <typename T>
void exponentiate(Context& context, T* a, T* work, Index matrices, Index size) {
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{8} * (size + 2) * size * size, [&](Context& own, Index k) {
        const auto run = [&](auto known) {
          // Tiny matrices work on the stack, which stays in cache.
          T nearby[5 * 4 * 4];
          linear_algebra::exponentiate(own, a + k * size * size,
                                       size <= 4 ? nearby : work + 5 * k * size * size, known);
        };
        if (size == 2) return run(std::integral_constant<Index, 2>{});
        if (size == 3) return run(std::integral_constant<Index, 3>{});
        if (size == 4) return run(std::integral_constant<Index, 4>{});
        run(size);
      });
}

}  // namespace ingot::INGOT_ABI

#endif
