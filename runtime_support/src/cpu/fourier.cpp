// Reduces every Fourier transform to forward, complex ones whose lengths have small factors.
#ifndef INGOT_TARGET
#include <ingot/fourier.h>

#define INGOT_TARGET_SOURCE "cpu/fourier.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot {

void fourier_transform(Context& context, const Fourier<float>& arguments) {
  INGOT_FOR_ISA(best_isa(), transform_rows<float>)(context, arguments);
}

void fourier_transform(Context& context, const Fourier<double>& arguments) {
  INGOT_FOR_ISA(best_isa(), transform_rows<double>)(context, arguments);
}

}  // namespace ingot
#else
#include "cpu/fourier_passes.h"

namespace ingot::INGOT_TARGET_NAMESPACE {
namespace {

/// exp(-2 pi i power / order).
Complex<double> root_of_unity(Index power, Index order) {
  constexpr double kTurn = 6.283185307179586476925;
  const double angle = -kTurn * static_cast<double>(power) / static_cast<double>(order);
  return Complex<double>(__builtin_cos(angle), __builtin_sin(angle));
}

/// Each root is the product of a coarse and a fine one, which saves most of the sines.
template <typename Real>
void fill_roots(Complex<Real>* roots, Index count, Index order) {
  constexpr Index kFine = 16;
  Complex<double> fine[kFine], coarse;
  for (Index k = 0; k < count; ++k) {
    if (k < kFine) fine[k] = root_of_unity(k, order);
    if (k % kFine == 0) coarse = root_of_unity(k, order);
    roots[k] = Complex<Real>(coarse * fine[k % kFine]);
  }
}

template <typename Real>
class Transform {
 public:
  /// Computes the tables that all rows share.
  explicit Transform(const Fourier<Real>& arguments)
      : arguments_(arguments),
        sizes_(arguments.kind, arguments.length),
        roots_(arguments.work),
        half_roots_(roots_ + sizes_.padded),
        chirp_(half_roots_ + (sizes_.is_halved ? sizes_.points + 1 : 0)),
        sign_(arguments.is_inverse ? -1 : 1) {
    fill_roots(roots_, sizes_.padded, sizes_.padded);
    if (sizes_.is_halved) fill_roots(half_roots_, sizes_.points + 1, arguments.length);
    if (sizes_.is_convolution()) prepare_convolution();
  }

  Index cost_per_row() const {
    const Index passes = 64 - __builtin_clzll(static_cast<std::uint64_t>(sizes_.padded));
    return sizes_.padded * passes;
  }

  /// Transforms up to a vector's count of rows from `first`, in the memory of those from `place`.
  void run(Index first, Index count, Index place) const {
    const Index length = arguments_.length, half = length / 2 + 1;
    Rows rows = rows_at(place, count);
    if (arguments_.kind == FourierKind::kFromReal) {
      read_real(locate(first, count, length), rows);
    } else if (arguments_.kind == FourierKind::kToReal) {
      read_symmetric(locate(first, count, half), rows);
    } else {
      read_complex(locate(first, count, length), rows);
    }
    if (sizes_.is_convolution()) {
      convolve(rows);
    } else {
      rows.transform(sizes_.points, roots_);
    }
    if (arguments_.kind == FourierKind::kFromReal) {
      write_symmetric(rows, locate(first, count, half));
    } else if (arguments_.kind == FourierKind::kToReal) {
      write_real(rows, locate(first, count, length));
    } else {
      write_complex(rows, locate(first, count, length));
    }
  }

 private:
  using Rows = InterleavedRows<Real>;
  using Number = Parts<Real>;

  /// Where some rows lie in the input or the output.
  struct Places {
    Index starts[Wide<Real>::kCount];
    Index stride;
    INGOT_INLINE Index of(Index element, Index row) const { return starts[row] + element * stride; }
  };

  Places locate(Index first, Index count, Index length) const {
    const Index inner = arguments_.inner;
    Places places{{}, inner};
    for (Index row = first; row < first + count; ++row) {
      places.starts[row - first] = row / inner * length * inner + row % inner;
    }
    return places;
  }

  Rows rows_at(Index place, Index count) const {
    Complex<Real>* memory = arguments_.work + sizes_.table() + place * sizes_.row();
    return {reinterpret_cast<Real*>(memory), sizes_.padded, count};
  }

  // The inverse transform is the forward one between two conjugations.
  INGOT_INLINE Number input(Index at) const {
    const Complex<Real> value = static_cast<const Complex<Real>*>(arguments_.input)[at];
    return {value.real, value.imag * sign_};
  }
  INGOT_INLINE void output(Index at, Number value) const {
    const auto scale = static_cast<Real>(arguments_.scale);
    static_cast<Complex<Real>*>(arguments_.output)[at] =
        Complex<Real>(value.real * scale, value.imag * scale * sign_);
  }

  /// The elements of a real sequence's spectrum that are their own conjugates have no phase.
  INGOT_INLINE Number symmetric(Index element, Number value) const {
    return element == 0 || 2 * element == arguments_.length ? Number{value.real, 0} : value;
  }

  void read_complex(const Places& places, const Rows& rows) const {
    for (Index k = 0; k < sizes_.points; ++k) {
      for (Index row = 0; row < rows.count; ++row) rows.set(k, row, input(places.of(k, row)));
    }
  }

  void write_complex(const Rows& rows, const Places& places) const {
    for (Index k = 0; k < sizes_.points; ++k) {
      for (Index row = 0; row < rows.count; ++row) output(places.of(k, row), rows.get(k, row));
    }
  }

  void read_real(const Places& places, const Rows& rows) const {
    const auto* values = static_cast<const Real*>(arguments_.input);
    for (Index k = 0; k < sizes_.points; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        rows.set(k, row,
                 sizes_.is_halved
                     ? Number{values[places.of(2 * k, row)], values[places.of(2 * k + 1, row)]}
                     : Number{values[places.of(k, row)], 0});
      }
    }
  }

  void write_real(const Rows& rows, const Places& places) const {
    auto* values = static_cast<Real*>(arguments_.output);
    for (Index k = 0; k < sizes_.points; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        const Number value = rows.get(k, row).scaled(static_cast<Real>(arguments_.scale));
        values[places.of(sizes_.is_halved ? 2 * k : k, row)] = value.real;
        if (sizes_.is_halved) values[places.of(2 * k + 1, row)] = value.imag;
      }
    }
  }

  /// If halved, forms the spectrum whose transform has even and odd elements as its two parts.
  void read_symmetric(const Places& places, const Rows& rows) const {
    const Index points = sizes_.points;
    for (Index k = 0; k < points; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        if (sizes_.is_halved) {
          const Number low = symmetric(k, input(places.of(k, row)));
          const Number high = symmetric(k, input(places.of(points - k, row))).conjugate();
          rows.set(k, row, low + high + ((low - high) * half_roots_[k]).times_i());
        } else if (2 * k < points) {
          rows.set(k, row, symmetric(k, input(places.of(k, row))));
        } else {
          rows.set(k, row, input(places.of(points - k, row)).conjugate());
        }
      }
    }
  }

  /// If halved, separates the spectra of the even and odd elements, and joins them into one.
  void write_symmetric(const Rows& rows, const Places& places) const {
    const Index points = sizes_.points;
    for (Index k = 0; k <= arguments_.length / 2; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        Number value = rows.get(k == points ? 0 : k, row);
        if (sizes_.is_halved) {
          const Number other = rows.get(k == 0 ? 0 : points - k, row).conjugate();
          value = (value + other - ((value - other) * half_roots_[k]).times_i()).scaled(Real{0.5});
        }
        output(places.of(k, row), symmetric(k, value));
      }
    }
  }

  /// The chirp is exp(-pi i k^2 / points). The spectrum of its conjugate follows it in the table.
  void prepare_convolution() const {
    const Index points = sizes_.points, padded = sizes_.padded;
    Rows filter = rows_at(0, 1);
    for (Index k = 0; k < padded; ++k) filter.set(k, 0, {0, 0});
    for (Index k = 0, square = 0; k < points; square = (square + 2 * k + 1) % (2 * points), ++k) {
      chirp_[k] = Complex<Real>(root_of_unity(square, 2 * points));
      filter.set(k, 0, {chirp_[k].real, -chirp_[k].imag});
      filter.set(k == 0 ? 0 : padded - k, 0, filter.get(k, 0));
    }
    filter.transform(padded, roots_);
    for (Index k = 0; k < padded; ++k) {
      const Number value = filter.get(k, 0).scaled(1 / static_cast<Real>(padded));
      chirp_[points + k] = Complex<Real>(value.real, value.imag);
    }
  }

  /// Bluestein's method: as 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution.
  void convolve(Rows& rows) const {
    const Index points = sizes_.points, padded = sizes_.padded;
    for (Index k = 0; k < padded; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        rows.set(k, row, k < points ? rows.get(k, row) * chirp_[k] : Number{0, 0});
      }
    }
    rows.transform(padded, roots_);
    for (Index k = 0; k < padded; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        rows.set(k, row, (rows.get(k, row) * chirp_[points + k]).conjugate());
      }
    }
    rows.transform(padded, roots_);
    for (Index k = 0; k < points; ++k) {
      for (Index row = 0; row < rows.count; ++row) {
        rows.set(k, row, rows.get(k, row).conjugate() * chirp_[k]);
      }
    }
  }

  Fourier<Real> arguments_;
  FourierSizes sizes_;
  Complex<Real>*roots_, *half_roots_, *chirp_;
  Real sign_;
};

template <typename Real>
void transform_rows(Context& context, const Fourier<Real>& arguments) {
  constexpr Index kGroup = Wide<Real>::kCount;
  const Index rows = arguments.outer * arguments.inner, groups = ceil_div(rows, kGroup);
  if (rows == 0 || arguments.length == 0) return;
  const Transform<Real> transform(arguments);
  const Index shares = min(min(groups, context.threads()), FourierSizes::kRowsAtOnce / kGroup);
  parallel_for(
      context, shares, rows / shares * transform.cost_per_row(), [&](Index begin, Index end) {
        for (Index group = groups * begin / shares; group < groups * end / shares; ++group)
          transform.run(group * kGroup, min(kGroup, rows - group * kGroup), begin * kGroup);
      });
}

}  // namespace
}  // namespace ingot::INGOT_TARGET_NAMESPACE
#endif
