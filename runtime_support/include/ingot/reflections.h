// Householder's reflections and Givens's rotations, and the QR factorization. T is real or complex.
//
// Here and in decompositions.h a matrix is stored by columns: each "row" in memory is one of them.
#ifndef INGOT_REFLECTIONS_H
#define INGOT_REFLECTIONS_H

#include <ingot/linear_algebra.h>
#include <ingot/row_operations.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

/// So many reflections stay in cache while the rows pass by.
constexpr Index kPanelReflections = 32;

/// The power of two at or below the largest element, which brings them all to a size whose squares
/// are safe. It is 1 if they are all zero, or if one is infinite.
template <typename T>
RealOf<T> unit_of(const T* x, Index count) {
  RealOf<T> largest = 0;
  for (Index k = 0; k < count; ++k)
    largest = pivot_size(x[k]) > largest ? pivot_size(x[k]) : largest;
  if (largest == 0 || !std::isfinite(largest)) return 1;
  return std::ldexp(RealOf<T>(1), std::ilogb(largest));
}

template <typename T>
double norm_of(const T* x, Index count) {
  constexpr double kLeastSafe = 1e-280, kMostSafe = 1e280;
  double sums[4] = {};
  in_runs(count, [&](Index k) { sums[k % 4] += squared_size(x[k]); });
  double sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  if (sum > kLeastSafe && sum < kMostSafe) return std::sqrt(sum);
  const RealOf<T> unit = unit_of(x, count);
  sum = 0;
  for (Index k = 0; k < count; ++k) sum += squared_size(x[k] / T(unit));
  return std::sqrt(sum) * unit;
}

/// Replaces x by the v, with v[0] = 1, for which the adjoint of I - scale v v* takes x to a real
/// multiple of the first axis. Returns that multiple. Its sign is LAPACK's.
template <typename T>
RealOf<T> make_reflection(T* x, Index length, T& scale) {
  using Real = RealOf<T>;
  const T first = x[0];
  const bool is_done =
      first == T(real_part(first)) && std::all_of(x + 1, x + length, [](T y) { return y == T(0); });
  if (is_done) {
    scale = T(0);
    x[0] = T(1);
    return real_part(first);
  }
  const auto image = static_cast<Real>(-std::copysign(norm_of(x, length), real_part(first)));
  // Subnormal numbers have too few digits for a reflection that is orthogonal.
  if (std::abs(image) < std::numeric_limits<Real>::min() / std::numeric_limits<Real>::epsilon()) {
    const Real unit = unit_of(x, length);
    divide(x, T(unit), length);
    return make_reflection(x, length, scale) * unit;
  }
  scale = (T(image) - first) / T(image);
  divide(x + 1, first - T(image), length - 1);
  x[0] = T(1);
  return image;
}

template <typename Real>
void reflect_rows(Context& /*context*/, const Reflections<Complex<Real>>& by,
                  const MatrixRows<Complex<Real>>& rows) {
  for (Index row = 0; row < rows.count; ++row) {
    Complex<Real>* x = rows.start + row * rows.stride;
    for (Index step = 0; step < by.count; ++step) {
      const Index k = by.is_adjoint ? step : by.count - 1 - step;
      const Complex<Real>* v = by.vectors + k * by.stride;
      Complex<Real> dot(0);
      for (Index at = k; at < rows.length; ++at) dot = dot + conjugate(v[at]) * x[at];
      const Complex<Real> scale = by.is_adjoint ? conjugate(by.scales[k]) : by.scales[k];
      subtract_multiple(x + k, v + k, scale * dot, rows.length - k);
    }
  }
}

template <typename Real>
void reflect_across_rows(Context& /*context*/, const Complex<Real>* v, Complex<Real> scale,
                         const MatrixRows<Complex<Real>>& rows) {
  constexpr Index kStrip = 64;
  for (Index left = 0; left < rows.length; left += kStrip) {
    const Index width = min(kStrip, rows.length - left);
    Complex<Real> sums[kStrip];
    for (Index row = 0; row < rows.count; ++row)
      subtract_multiple(sums, rows.start + row * rows.stride + left, -v[row], width);
    for (Index row = 0; row < rows.count; ++row)
      subtract_multiple(rows.start + row * rows.stride + left, sums, scale * conjugate(v[row]),
                        width);
  }
}

template <typename Real>
void rotate_rows(Context& context, const double* turns, const MatrixRows<Complex<Real>>& rows) {
  rotate_rows(context, turns,
              MatrixRows<Real>{&rows.start->real, 2 * rows.stride, rows.count, 2 * rows.length});
}

/// Multiplies by the product of the reflections, or by its adjoint, a panel at a time. If
/// `is_identity`, each row starts as that of the identity, which later reflections leave alone.
template <typename T>
void multiply_rows(Context& context, const Reflections<T>& by, const MatrixRows<T>& rows,
                   bool is_identity) {
  const Index panels = ceil_div(by.count, kPanelReflections);
  for (Index step = 0; step < panels; ++step) {
    const Index first = (by.is_adjoint ? step : panels - 1 - step) * kPanelReflections;
    const Reflections<T> panel{by.vectors + first * (by.stride + 1), by.stride, by.scales + first,
                               min(kPanelReflections, by.count - first), by.is_adjoint};
    reflect_rows(context, panel, rows.from(is_identity ? min(first, rows.count) : 0, first));
  }
}

/// Sets the rows to the first columns of the product of the reflections, which act on all
/// dimensions but the first `skipped`.
template <typename T>
void form_product(Context& context, const Reflections<T>& by, const MatrixRows<T>& rows,
                  Index skipped) {
  for (Index row = 0; row < rows.count; ++row) {
    std::fill_n(rows.start + row * rows.stride, rows.length, T(0));
    rows.start[row * rows.stride + row] = T(1);
  }
  multiply_rows(context, by, rows.from(skipped, skipped), true);
}

template <typename T>
void factor_qr(Context& context, const MatrixRows<T>& a, T* scales, T* diagonal) {
  const Index steps = min(a.count, a.length);
  for (Index first = 0, end = 0; first < steps; first = end) {
    end = min(first + kPanelReflections, steps);
    for (Index k = first; k < end; ++k) {
      T* v = a.from(k, k).start;
      diagonal[k] = T(make_reflection(v, a.length - k, scales[k]));
      reflect_rows(context, Reflections<T>{v, 0, scales + k, 1, true},
                   MatrixRows<T>{v + a.stride, a.stride, end - k - 1, a.length - k});
    }
    reflect_rows(
        context,
        Reflections<T>{a.from(first, first).start, a.stride, scales + first, end - first, true},
        a.from(end, first));
  }
}

}  // namespace linear_algebra

/// Leaves R above the diagonal and in `diagonal`. The vectors of Q's reflections take the rest.
template <typename T>
void factor_qr(Context& context, T* a, T* scales, T* diagonal, Index matrices, Index rows,
               Index columns) {
  const Index steps = min(rows, columns);
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{rows * columns + 64} * steps, [&](Context& own, Index k) {
        linear_algebra::factor_qr(own, MatrixRows<T>{a + k * rows * columns, rows, columns, rows},
                                  scales + k * steps, diagonal + k * steps);
      });
}

/// Replaces B by Q B or Q* B, for the Q of `count` reflections as `factor_qr` leaves them.
/// `is_identity` promises that B is the first columns of the identity.
template <typename T>
void apply_reflections(Context& context, const T* vectors, const T* scales, T* b, Index matrices,
                       Index count, Index rows, Index columns, bool is_adjoint, bool is_identity) {
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{rows * columns + 64} * count, [&](Context& own, Index k) {
        linear_algebra::multiply_rows(
            own,
            Reflections<T>{vectors + k * count * rows, rows, scales + k * count, count, is_adjoint},
            MatrixRows<T>{b + k * rows * columns, rows, columns, rows}, is_identity && !is_adjoint);
      });
}

}  // namespace ingot::INGOT_ABI

#endif
