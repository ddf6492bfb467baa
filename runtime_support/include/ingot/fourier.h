// Discrete Fourier transforms of any length, in O(n log n) time.
#ifndef INGOT_FOURIER_H
#define INGOT_FOURIER_H

#include <ingot/cpu/context.h>
#include <ingot/index.h>
#include <ingot/scalar.h>

namespace ingot::INGOT_ABI {

/// The spectrum of `length` real numbers is symmetric, so only `length / 2 + 1` of it are stored.
enum class FourierKind { kComplex, kFromReal, kToReal };

/// Transforms the middle dimension of a dense [outer, length, inner] tensor.
template <typename Real>
struct Fourier {
  FourierKind kind = FourierKind::kComplex;
  bool is_inverse = false;  ///< Whether the exponent is positive.
  Index outer = 1, length = 1, inner = 1;
  double scale = 1;
  const void* input = nullptr;    ///< Real or Complex<Real>, as `kind` says.
  void* output = nullptr;         ///< Likewise.
  Complex<Real>* work = nullptr;  ///< See FourierSizes.
};

void fourier_transform(Context& context, const Fourier<float>& arguments);
void fourier_transform(Context& context, const Fourier<double>& arguments);

/// How a length is transformed. The working memory of a call holds `table()` complex numbers, and
/// `row()` more for each of up to kRowsAtOnce rows.
struct FourierSizes {
  /// Enough for sixteen threads with sixteen lanes each.
  static constexpr Index kRowsAtOnce = 256;
  /// A pass costs its radix for each element. Beyond this, a convolution is cheaper.
  static constexpr Index kMaxRadix = 31;
  /// The table is padded to whole cache lines, so that the rows after it are aligned.
  static constexpr Index kTableUnit = 8;
  /// `table()` and `row()` are at most these multiples of the length.
  static constexpr Index kTableBound = 8, kRowBound = 6;

  constexpr FourierSizes(FourierKind kind, Index length)
      : is_halved(kind != FourierKind::kComplex && length % 2 == 0),
        points(is_halved ? length / 2 : length),
        padded(points) {
    Index rest = points;
    for (Index factor = 2; factor <= kMaxRadix; ++factor) {
      while (rest > 1 && rest % factor == 0) rest /= factor;
    }
    if (rest <= 1) return;
    padded = 4;
    while (padded < 2 * points - 1) padded *= 2;
    if (padded / 4 * 3 >= 2 * points - 1) padded = padded / 4 * 3;
  }

  constexpr bool is_convolution() const { return padded != points; }
  constexpr Index table() const {
    const Index convolution = is_convolution() ? points + padded : 0;
    return round_up(padded + convolution + (is_halved ? points + 1 : 0), kTableUnit);
  }
  /// Two copies, with room for the last element of a halved spectrum.
  constexpr Index row() const { return 2 * (padded + 1); }

  bool is_halved;  ///< Whether two real numbers travel as one complex number.
  Index points;    ///< The length of the complex transform.
  Index padded;    ///< The length that is split into radices.
};

}  // namespace ingot::INGOT_ABI

#endif
