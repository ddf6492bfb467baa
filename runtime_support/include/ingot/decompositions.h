// Eigenvalues of Hermitian matrices, and singular values. Reflections reduce a matrix to two
// diagonals, on which the shifted QR iteration works in float64. See reflections.h for the storage.
#ifndef INGOT_DECOMPOSITIONS_H
#define INGOT_DECOMPOSITIONS_H

#include <ingot/jacobi.h>
#include <ingot/reflections.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

/// A plane rotation that takes (x, y) to (length, 0).
struct Turn {
  Turn(double x, double y) : length(std::sqrt(x * x + y * y)) {
    constexpr double kLeastSafe = 1e-140, kGrowth = 0x1p600;
    if (length >= kLeastSafe) {
      c = x / length;
      s = y / length;
    } else if (x != 0 || y != 0) {
      const double grown = std::hypot(x * kGrowth, y * kGrowth);
      c = x * kGrowth / grown;
      s = y * kGrowth / grown;
      length = grown / kGrowth;
    }
  }
  void record(double* turns, Index k) const {
    turns[2 * k] = c;
    turns[2 * k + 1] = s;
  }

  double length, c = 1, s = 0;
};

/// The diagonal, the one beside it, and the rotations of the last sweep on either side.
struct Diagonals {
  Diagonals(double* memory, Index size)
      : d(memory), e(d + size), left(e + size), right(left + 2 * size) {}

  /// For a symmetric matrix, with Wilkinson's shift.
  void sweep_symmetric(Index first, Index last) const {
    const double gap = (d[last - 1] - d[last]) / 2, corner = e[last - 1];
    const double shift =
        d[last] - corner * corner / (gap + std::copysign(Turn(gap, corner).length, gap));
    double x = d[first] - shift, bulge = e[first];
    for (Index k = first; k < last; ++k) {
      const Turn turn(x, bulge);
      turn.record(left, k);
      if (k > first) e[k - 1] = turn.length;
      const double mixed = turn.s * (d[k + 1] - d[k]) + 2 * turn.c * e[k];
      d[k] += turn.s * mixed;
      d[k + 1] -= turn.s * mixed;
      x = e[k] = turn.c * mixed - e[k];
      bulge = turn.s * e[k + 1];
      e[k + 1] *= turn.c;
    }
  }

  /// For an upper bidiagonal matrix, shifted by the smaller singular value of its last corner.
  void sweep_bidiagonal(Index first, Index last) const {
    const double a = std::abs(d[last - 1]), b = std::abs(d[last]);
    const double shift =
        2 * a * b / (Turn(a + b, e[last - 1]).length + Turn(a - b, e[last - 1]).length);
    double x = (d[first] - shift) * (1 + shift / d[first]), bulge = e[first];
    for (Index k = first; k < last; ++k) {
      const Turn across(x, bulge);
      across.record(right, k);
      if (k > first) e[k - 1] = across.length;
      const Turn down(across.c * d[k] + across.s * e[k], across.s * d[k + 1]);
      down.record(left, k);
      const double beside = across.c * e[k] - across.s * d[k], next = across.c * d[k + 1];
      d[k] = down.length;
      x = e[k] = down.c * beside + down.s * next;
      d[k + 1] = down.c * next - down.s * beside;
      bulge = down.s * e[k + 1];
      e[k + 1] *= down.c;
    }
  }

  /// Without a shift, which takes a zero on the diagonal to its end and splits it off.
  void sweep_out_zero(Index first, Index last) const {
    Turn across(1, 0), down(1, 0);
    for (Index k = first; k < last; ++k) {
      across = Turn(d[k] * across.c, e[k]);
      across.record(right, k);
      if (k > first) e[k - 1] = down.s * across.length;
      down = Turn(down.c * across.length, d[k + 1] * across.s);
      down.record(left, k);
      d[k] = down.length;
    }
    e[last - 1] = d[last] * across.c * down.s;
    d[last] *= across.c * down.c;
  }

  /// Calls `sweep(first, last)` on the last block that has not split up, until none is left.
  template <typename Sweep>
  void diagonalize(Index size, double negligible, const Sweep& sweep) const {
    constexpr Index kMostSweepsForEach = 60;
    // Between equal values, a sweep's own rounding leaves this much beside the diagonal.
    constexpr double kRounding = 2 * std::numeric_limits<double>::epsilon();
    const auto joins = [&](Index k) {
      return std::abs(e[k]) >
             std::max(negligible, kRounding * (std::abs(d[k]) + std::abs(d[k + 1])));
    };
    Index budget = kMostSweepsForEach * size;
    for (Index last = size - 1; last > 0;) {
      Index first = last;
      while (first > 0 && joins(first - 1)) --first;
      e[last] = 0;
      if (first > 0) e[first - 1] = 0;
      if (first == last) {
        --last;
      } else if (budget-- > 0) {
        sweep(first, last);
      } else {
        std::fill_n(d, size, std::numeric_limits<double>::quiet_NaN());
        return;
      }
    }
  }

  double *d, *e, *left, *right;
};

/// Beside a matrix whose largest element is about 1.
template <typename T>
constexpr double kNegligible = std::numeric_limits<RealOf<T>>::epsilon() / 8;

/// Rows that follow the values as those are rotated and sorted. There may be none.
template <typename T>
struct Basis : MatrixRows<T> {
  void rotate(Context& context, const double* turns, Index first, Index last) const {
    if (this->count == 0) return;
    rotate_rows(context, turns + 2 * first,
                MatrixRows<T>{row(first), this->stride, last - first + 1, this->length});
  }
  void swap(Index a, Index b) const {
    if (this->count != 0 && a != b) exchange(row(a), row(b), this->length);
  }
  void negate(Index k) const {
    if (this->count != 0) std::transform(row(k), row(k + 1), row(k), [](T x) { return -x; });
  }
  /// Whether the element that is largest, by its real part, is negative.
  bool leans_negative(Index k) const {
    if (this->count == 0) return false;
    const auto [least, most] = std::minmax_element(
        row(k), row(k + 1), [](T x, T y) { return real_part(x) < real_part(y); });
    return -real_part(*least) > real_part(*most);
  }
  T* row(Index k) const { return this->start + k * this->stride; }
};

template <typename T>
void decompose_hermitian(Context& context, const MatrixRows<T>& a, RealOf<T>* values,
                         const Basis<T>& vectors, T* scales, const Diagonals& band) {
  const Index size = a.count;
  const RealOf<T> unit = unit_of(a.start, size * size);
  divide(a.start, T(unit), size * size);
  for (Index k = 0; k < size; ++k) {
    T* v = a.from(k, k + 1).start;
    band.d[k] = real_part(v[-1]);
    if (k + 1 == size) break;
    band.e[k] = make_reflection(v, size - k - 1, scales[k]);
    reflect_rows(context, Reflections<T>{v, 0, scales + k, 1, true}, a.from(k + 1, k + 1));
    reflect_across_rows(context, v, scales[k], a.from(k + 1, k + 1));
  }
  if (vectors.count != 0)
    form_product(context, Reflections<T>{a.start + 1, size, scales, size - 1, false}, vectors, 1);
  band.diagonalize(size, kNegligible<T>, [&](Index first, Index last) {
    band.sweep_symmetric(first, last);
    vectors.rotate(context, band.left, first, last);
  });
  for (Index k = 0; k < size; ++k) {
    const Index least = std::min_element(band.d + k, band.d + size) - band.d;
    std::swap(band.d[k], band.d[least]);
    vectors.swap(k, least);
    if (vectors.leans_negative(k)) vectors.negate(k);
    values[k] = static_cast<RealOf<T>>(band.d[k]) * unit;
  }
}

/// Leaves the left reflections in `a`, and the right ones in `work`, after both their scales.
template <typename T>
void bidiagonalize(Context& context, const MatrixRows<T>& a, T* work, const Diagonals& band) {
  const Index size = a.count;
  for (Index k = 0; k < size; ++k) {
    T *u = a.from(k, k).start, *v = work + (k + 2) * size + k + 1;
    band.d[k] = make_reflection(u, a.length - k, work[k]);
    if (k + 1 == size) break;
    reflect_rows(context, Reflections<T>{u, 0, work + k, 1, true}, a.from(k + 1, k));
    for (Index row = 0; row < size - k - 1; ++row) v[row] = conjugate(u[(row + 1) * a.stride]);
    band.e[k] = make_reflection(v, size - k - 1, work[size + k]);
    reflect_across_rows(context, v, work[size + k], a.from(k + 1, k + 1));
  }
}

template <typename T>
void decompose_singular(Context& context, const MatrixRows<T>& a, RealOf<T>* values,
                        const Basis<T>& left, const Basis<T>& right, T* work,
                        const Diagonals& band) {
  const Index size = a.count;
  const RealOf<T> unit = unit_of(a.start, size * a.length);
  divide(a.start, T(unit), size * a.length);
  bidiagonalize(context, a, work, band);
  if (left.count != 0) {
    form_product(context, Reflections<T>{a.start, a.stride, work, size, false}, left, 0);
    form_product(context, Reflections<T>{work + 2 * size + 1, size, work + size, size - 1, false},
                 right, 1);
  }
  band.diagonalize(size, kNegligible<T>, [&](Index first, Index last) {
    double* zero = std::find_if(band.d + first, band.d + last + 1,
                                [](double x) { return std::abs(x) <= kNegligible<T>; });
    if (zero <= band.d + last) {
      *zero = 0;
      band.sweep_out_zero(first, last);
    } else {
      band.sweep_bidiagonal(first, last);
    }
    left.rotate(context, band.left, first, last);
    right.rotate(context, band.right, first, last);
  });
  const auto is_smaller = [](double x, double y) { return std::abs(x) < std::abs(y); };
  for (Index k = 0; k < size; ++k) {
    const Index most = std::max_element(band.d + k, band.d + size, is_smaller) - band.d;
    std::swap(band.d[k], band.d[most]);
    left.swap(k, most);
    right.swap(k, most);
    const bool flips = right.leans_negative(k);
    if (flips) right.negate(k);
    if (flips != (band.d[k] < 0)) left.negate(k);
    values[k] = static_cast<RealOf<T>>(std::abs(band.d[k])) * unit;
  }
}

}  // namespace linear_algebra

/// Gives the eigenvalues in rising order, and their vectors if `has_vectors`. It spoils `a`, which
/// is finite and has both triangles. For each matrix `work` has `size` elements, and `band` 6 times
/// as many.
template <typename T>
void decompose_hermitian(Context& context, T* a, linear_algebra::RealOf<T>* values, T* vectors,
                         T* work, double* band, Index matrices, Index size, bool has_vectors) {
  if constexpr (std::is_floating_point_v<T>) {
    if (are_small_matrices(matrices, size))
      return rotate_to_diagonal(context, Jacobi<T>{matrices, size, true, a, values,
                                                   has_vectors ? vectors : nullptr, nullptr});
  }
  if (size == 0) return;
  const Index count = has_vectors ? size : 0;
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{size + 64} * size * size, [&](Context& own, Index k) {
        linear_algebra::decompose_hermitian<T>(own, {a + k * size * size, size, size, size},
                                               values + k * size,
                                               {{vectors + k * count * size, size, count, size}},
                                               work + k * size, {band + k * 6 * size, size});
      });
}

/// Gives the singular values in falling order, for `rows` >= `columns`. Unless `left_count` is
/// zero, it also gives that many columns of U and all of V, where A = U S V*. It spoils `a`, which
/// is finite. For each matrix `work` has `columns` * (`columns` + 2) elements, and `band` 6 *
/// `columns`.
template <typename T>
void decompose_singular(Context& context, T* a, linear_algebra::RealOf<T>* values, T* left,
                        T* right, T* work, double* band, Index matrices, Index rows, Index columns,
                        Index left_count) {
  const Index right_count = left_count == 0 ? 0 : columns;
  if constexpr (std::is_floating_point_v<T>) {
    if (rows == columns && are_small_matrices(matrices, rows))
      return rotate_to_diagonal(context, Jacobi<T>{matrices, rows, false, a, values,
                                                   left_count != 0 ? right : nullptr, left});
  }
  linear_algebra::for_each_matrix(
      context, matrices, std::int64_t{rows + 128} * columns * columns, [&](Context& own, Index k) {
        const linear_algebra::Basis<T> u{{left + k * left_count * rows, rows, left_count, rows}};
        if (columns == 0) return linear_algebra::form_product(own, Reflections<T>{}, u, 0);
        linear_algebra::decompose_singular<T>(
            own, {a + k * rows * columns, rows, columns, rows}, values + k * columns, u,
            {{right + k * right_count * columns, columns, right_count, columns}},
            work + k * columns * (columns + 2), {band + k * 6 * columns, columns});
      });
}

}  // namespace ingot::INGOT_ABI

#endif
