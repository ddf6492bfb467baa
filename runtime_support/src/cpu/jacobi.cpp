// Jacobi's method, and Kogbetliantz's two-sided form of it, whose vectors are orthogonal at any
// rank. A lane that needs no rotation gets the identity, so no matrix affects another's bits.
#ifndef INGOT_TARGET
#include <ingot/jacobi.h>

#include <limits>
#include <type_traits>

#define INGOT_TARGET_SOURCE "cpu/jacobi.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

void rotate_to_diagonal(Context& context, const Jacobi<float>& arguments) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::diagonalize_all<float>)(context, arguments);
}

void rotate_to_diagonal(Context& context, const Jacobi<double>& arguments) {
  INGOT_FOR_ISA(best_isa(), small_matrix_detail::diagonalize_all<double>)(context, arguments);
}

}  // namespace ingot::INGOT_ABI
#else
#include "cpu/interleaved.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace small_matrix_detail {

template <typename Real>
class JacobiGroup {
 public:
  JacobiGroup(const Jacobi<Real>& all, Index first, Index count)
      : all_(all),
        first_(first),
        count_(count),
        size_(all.size),
        a_(all.a + first * size_ * size_, count, size_, size_),
        p_(count, size_, size_),
        q_(count, size_, size_) {}

  void run() {
    constexpr int kMostSweeps = 40;
    const Vector unit = normalize();
    bool has_turned = true;
    for (int sweep = 0; has_turned && sweep < kMostSweeps; ++sweep) {
      has_turned = false;
      for (Index i = 0; i < size_; ++i) {
        for (Index j = i + 1; j < size_; ++j) has_turned |= clear(i, j);
      }
    }
    for (Index i = 0; i < size_; ++i) {
      put_in_place(i);
      for (Index lane = 0; lane < count_; ++lane)
        all_.values[(first_ + lane) * size_ + i] = a_[i][i][lane] * unit[lane];
    }
    if (all_.p != nullptr) p_.write(all_.p + first_ * size_ * size_);
    if (has_q()) q_.write(all_.q + first_ * size_ * size_);
  }

 private:
  using Vector = VectorOf<Real>;
  using Limits = std::numeric_limits<Real>;
  static constexpr Real kNegligible = Limits::epsilon() / 8;

  struct Rotation {
    Vector c, s;

    void apply(Vector& x, Vector& y) const {
      const Vector turned = fma(c, x, s * y);
      y = fma(c, y, -s * x);
      x = turned;
    }
  };

  bool has_q() const { return all_.p != nullptr && !all_.is_symmetric; }

  /// Divides by the power of two that it returns, and starts p and q as the identity.
  Vector normalize() {
    Vector largest = broadcast(Limits::min());
    for (Index at = 0; at < size_ * size_; ++at)
      largest = abs(a_[0][at]) > largest ? abs(a_[0][at]) : largest;
    const Vector unit = from_bits(to_bits(largest) & to_bits(broadcast(Limits::infinity())));
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j < size_; ++j) {
        a_[i][j] /= unit;
        p_[i][j] = q_[i][j] = broadcast(static_cast<Real>(i == j));
      }
    }
    return unit;
  }

  /// Makes elements (i, j) and (j, i) zero. False if they were negligible in every lane.
  bool clear(Index i, Index j) {
    const Vector zero{}, one = broadcast(Real{1});
    Vector w = a_[i][i], x = a_[i][j], y = a_[j][i], z = a_[j][j];
    const auto is_active = abs(x) + abs(y) > kNegligible;
    if (reduce_sum(is_active ? one : zero) == 0) return false;
    Rotation symmetrizing{one, zero};
    if (!all_.is_symmetric) {
      const auto is_skew = is_active & (abs(y - x) > kNegligible * kNegligible);
      const Vector trace = w + z, length = sqrt(trace * trace + (y - x) * (y - x));
      const Vector scale = (trace < 0 ? -one : one) / length;
      symmetrizing = {is_skew ? trace * scale : one, is_skew ? (y - x) * scale : zero};
      symmetrizing.apply(w, y);
      symmetrizing.apply(x, z);
    }
    const Vector gap = w - z, twice = x + y;
    const Vector slope = (gap < 0 ? -twice : twice) / (abs(gap) + sqrt(gap * gap + twice * twice));
    const Vector tangent = (is_active & (abs(twice) > kNegligible * kNegligible)) ? slope : zero;
    const Vector cosine = one / sqrt(fma(tangent, tangent, one));
    const Rotation right{cosine, tangent * cosine};
    Rotation left = right;
    symmetrizing.apply(left.s, left.c);
    for (Index k = 0; k < size_; ++k) left.apply(a_[i][k], a_[j][k]);
    for (Index k = 0; k < size_; ++k) right.apply(a_[k][i], a_[k][j]);
    for (Index k = 0; all_.p != nullptr && k < size_; ++k) left.apply(p_[i][k], p_[j][k]);
    for (Index k = 0; has_q() && k < size_; ++k) right.apply(q_[i][k], q_[j][k]);
    a_[i][j] = is_active ? zero : a_[i][j];
    a_[j][i] = is_active ? zero : a_[j][i];
    return true;
  }

  /// Brings the next value to row i, and gives its vectors their signs.
  void put_in_place(Index i) {
    for (Index j = i + 1; j < size_; ++j) {
      const auto goes_first =
          all_.is_symmetric ? a_[j][j] < a_[i][i] : abs(a_[j][j]) > abs(a_[i][i]);
      const auto exchange = [&](Vector& x, Vector& y) {
        const Vector first = goes_first ? y : x;
        y = goes_first ? x : y;
        x = first;
      };
      exchange(a_[i][i], a_[j][j]);
      for (Index k = 0; all_.p != nullptr && k < size_; ++k) exchange(p_[i][k], p_[j][k]);
      for (Index k = 0; has_q() && k < size_; ++k) exchange(q_[i][k], q_[j][k]);
    }
    Vector largest{};
    for (Index k = 0; k < size_; ++k) largest = abs(p_[i][k]) > abs(largest) ? p_[i][k] : largest;
    for (Index k = 0; k < size_; ++k) {
      p_[i][k] = largest < 0 ? -p_[i][k] : p_[i][k];
      q_[i][k] = ((largest < 0) ^ (a_[i][i] < 0)) ? -q_[i][k] : q_[i][k];
    }
    if (!all_.is_symmetric) a_[i][i] = abs(a_[i][i]);
  }

  const Jacobi<Real>& all_;
  Index first_, count_, size_;
  Interleaved<Real> a_, p_, q_;
};

template <typename Real>
void diagonalize_all(Context& context, const Jacobi<Real>& all) {
  constexpr Index kCount = kLanesOf<Real>;
  const Index cost = 64 * all.size * all.size * (all.size + 8);
  parallel_for(context, ceil_div(all.matrices, kCount), cost, [&](Index begin, Index end) {
    for (Index first = begin * kCount; first < end * kCount; first += kCount)
      JacobiGroup<Real>(all, first, min(all.matrices - first, kCount)).run();
  });
}

}  // namespace small_matrix_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
