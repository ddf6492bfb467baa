// Reflects and rotates rows. Each pass goes straight along them, so that prefetching keeps up.
#ifndef INGOT_TARGET
#include <ingot/row_operations.h>
#include <ingot/small_matrices.h>

#include <type_traits>

#define INGOT_TARGET_SOURCE "cpu/row_operations.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

void reflect_rows(Context& context, const Reflections<float>& by, const MatrixRows<float>& rows) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::reflect_rows<float>)(context, by, rows);
}

void reflect_rows(Context& context, const Reflections<double>& by, const MatrixRows<double>& rows) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::reflect_rows<double>)(context, by, rows);
}

void reflect_across_rows(Context& context, const float* v, float scale,
                         const MatrixRows<float>& rows) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::reflect_across_rows<float>)(context, v, scale,
                                                                             rows);
}

void reflect_across_rows(Context& context, const double* v, double scale,
                         const MatrixRows<double>& rows) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::reflect_across_rows<double>)(context, v, scale,
                                                                              rows);
}

void rotate_rows(Context& context, const double* turns, const MatrixRows<float>& rows) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::rotate_rows<float>)(context, turns, rows);
}

void rotate_rows(Context& context, const double* turns, const MatrixRows<double>& rows) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::rotate_rows<double>)(context, turns, rows);
}

}  // namespace linear_algebra
}  // namespace ingot::INGOT_ABI
#else
#include "cpu/interleaved.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace small_matrix_detail {

/// Calls `body(position, lanes)` for the whole vectors of [first, end), and then for the rest.
template <typename Real, typename Body>
INGOT_INLINE void along(Index first, Index end, const Body& body) {
  for (; first + kLanesOf<Real> <= end; first += kLanesOf<Real>) body(first, kLanesOf<Real>);
  if (first < end) body(first, end - first);
}

template <int kRows, typename Real>
void reflect_group(const Reflections<Real>& by, const MatrixRows<Real>& rows) {
  for (Index step = 0; step < by.count; ++step) {
    const Index k = by.is_adjoint ? step : by.count - 1 - step;
    const Real* v = by.vectors + k * by.stride;
    VectorOf<Real> dots[kRows] = {};
    along<Real>(k, rows.length, [&, rows](Index at, Index lanes) {
      const auto factors = load(v + at, lanes);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row)
        dots[row] = fma(factors, load(rows.start + row * rows.stride + at, lanes), dots[row]);
    });
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row)
      dots[row] = broadcast(-by.scales[k] * reduce_sum(dots[row]));
    along<Real>(k, rows.length, [&, rows](Index at, Index lanes) {
      const auto factors = load(v + at, lanes);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        Real* x = rows.start + row * rows.stride + at;
        store(x, fma(factors, dots[row], load(x, lanes)), lanes);
      }
    });
  }
}

template <typename Real>
void reflect_rows(Context& context, const Reflections<Real>& by, const MatrixRows<Real>& rows) {
  constexpr int kGroup = 4;
  parallel_for(context, ceil_div(rows.count, kGroup), by.count * rows.length,
               [&](Index begin, Index end) {
                 Index row = begin * kGroup;
                 const Index last = min(end * kGroup, rows.count);
                 for (; row + kGroup <= last; row += kGroup)
                   reflect_group<kGroup>(by, rows.from(row, 0));
                 for (; row < last; ++row) reflect_group<1>(by, rows.from(row, 0));
               });
}

template <int kVectors, typename Real>
INGOT_INLINE void reflect_strip(const Real* v, Real scale, MatrixRows<Real> rows, Index lanes) {
  VectorOf<Real> sums[kVectors] = {};
  for (Index row = 0; row < rows.count; ++row) {
    const Real* x = rows.start + row * rows.stride;
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i)
      sums[i] = fma(broadcast(v[row]), load(x + i * lanes, lanes), sums[i]);
  }
  for (Index row = rows.count - 1; row >= 0; --row) {
    Real* x = rows.start + row * rows.stride;
    const auto factor = broadcast(-scale * v[row]);
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i)
      store(x + i * lanes, fma(factor, sums[i], load(x + i * lanes, lanes)), lanes);
  }
}

template <typename Real>
void reflect_across_rows(Context& context, const Real* v, Real scale,
                         const MatrixRows<Real>& rows) {
  constexpr int kVectors = 8;
  constexpr Index kStrip = kVectors * kLanesOf<Real>;
  parallel_for(context, ceil_div(rows.length, kStrip), rows.count * kStrip / 4,
               [&](Index begin, Index end) {
                 Index left = begin * kStrip;
                 const Index last = min(end * kStrip, rows.length);
                 for (; left + kStrip <= last; left += kStrip)
                   reflect_strip<kVectors>(v, scale, rows.from(0, left), kLanesOf<Real>);
                 for (; left + 3 * kLanesOf<Real> <= last; left += 3 * kLanesOf<Real>)
                   reflect_strip<3>(v, scale, rows.from(0, left), kLanesOf<Real>);
                 along<Real>(left, last, [&](Index at, Index lanes) {
                   reflect_strip<1>(v, scale, rows.from(0, at), lanes);
                 });
               });
}

template <typename Real>
void rotate_rows(Context& context, const double* turns, const MatrixRows<Real>& rows) {
  constexpr Index kStrip = 128;
  parallel_for(
      context, ceil_div(rows.length, kStrip), rows.count * kStrip / 4, [&](Index begin, Index end) {
        for (Index row = 0; row + 1 < rows.count; ++row) {
          const auto c = broadcast(static_cast<Real>(turns[2 * row]));
          const auto s = broadcast(static_cast<Real>(turns[2 * row + 1]));
          Real *upper = rows.start + row * rows.stride, *lower = upper + rows.stride;
          along<Real>(begin * kStrip, min(end * kStrip, rows.length), [=](Index at, Index lanes) {
            const auto x = load(upper + at, lanes), y = load(lower + at, lanes);
            store(upper + at, fma(c, x, s * y), lanes);
            store(lower + at, fma(c, y, -s * x), lanes);
          });
        }
      });
}

}  // namespace small_matrix_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
