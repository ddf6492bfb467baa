// Reduces every Fourier transform to forward, complex ones whose lengths have small factors.
#ifndef INGOT_TARGET
#include <ingot/fourier.h>

#include <type_traits>

#define INGOT_TARGET_SOURCE "cpu/fourier.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

void fourier_transform(Context& context, const Fourier<float>& arguments) {
  INGOT_FOR_ISA(best_isa(), transform_rows<float>)(context, arguments);
}

void fourier_transform(Context& context, const Fourier<double>& arguments) {
  INGOT_FOR_ISA(best_isa(), transform_rows<double>)(context, arguments);
}

}  // namespace ingot::INGOT_ABI
#else
#include "cpu/fourier_passes.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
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
        chirp_(half_roots_ + (sizes_.is_halved ? sizes_.points + 1 : 0)) {
    fill_roots(roots_, sizes_.padded, sizes_.padded);
    if (sizes_.is_halved) fill_roots(half_roots_, sizes_.points + 1, arguments.length);
    if (sizes_.is_convolution()) prepare_convolution();
  }

  Index cost_per_row() const {
    const Index passes = 64 - __builtin_clzll(static_cast<std::uint64_t>(sizes_.padded));
    return sizes_.padded * passes;
  }

  /// Transforms the rows from `first` to `end`, in the working memory of those from `place`. `Part`
  /// is a vector, which they need not fill, or else Real.
  template <typename Part>
  void run(Index first, Index end, Index place) const {
    const Index count = std::is_same_v<Part, Real> ? end - first : kStep<Part>;
    const FourierKind kind = arguments_.kind;
    const Index points = sizes_.points, half = arguments_.length / 2 + 1;
    const auto* input = static_cast<const Real*>(arguments_.input);
    auto* output = static_cast<Real*>(arguments_.output);
    // The inverse transform is the forward one between two conjugations.
    const Real sign = arguments_.is_inverse ? -1 : 1, scale = static_cast<Real>(arguments_.scale);
    Rows rows = rows_at(place, count);
    if (kind == FourierKind::kFromReal) {
      real_rows(first, end, count).load(input, points, rows.data, 1);
    } else if (kind == FourierKind::kToReal) {
      complex_rows(first, end, count, half).load(input, half, rows.spare, sign);
      unfold_spectrum<Part>(rows);
    } else {
      complex_rows(first, end, count, points).load(input, points, rows.data, sign);
    }
    if (sizes_.is_convolution()) {
      convolve<Part>(rows);
    } else {
      rows.transform(points, roots_);
    }
    if (kind == FourierKind::kFromReal) {
      fold_spectrum<Part>(rows);
      complex_rows(first, end, count, half).store(output, half, rows.spare, {scale, scale * sign});
    } else if (kind == FourierKind::kToReal) {
      real_rows(first, end, count).store(output, points, rows.data, {scale, scale});
    } else {
      complex_rows(first, end, count, points)
          .store(output, points, rows.data, {scale, scale * sign});
    }
  }

 private:
  using Rows = InterleavedRows<Real>;

  template <typename Part>
  static constexpr Index kStep = std::is_same_v<Part, Real> ? 1 : Wide<Real>::kCount;

  /// Each of a row's `length` elements takes `width` real numbers. Spare lanes repeat the last row.
  StridedRows<Real> located(StridedRows<Real> rows, Index first, Index end, Index length,
                            Index width) const {
    const Index inner = arguments_.inner;
    for (Index lane = 0; lane < rows.count; ++lane) {
      const Index row = min(first + lane, end - 1);
      rows.starts[lane] = (row / inner * length * inner + row % inner) * width;
    }
    return rows;
  }

  StridedRows<Real> complex_rows(Index first, Index end, Index count, Index length) const {
    return located({count, 2 * arguments_.inner, 1, {}}, first, end, length, 2);
  }

  StridedRows<Real> real_rows(Index first, Index end, Index count) const {
    const Index inner = arguments_.inner, to_imag = sizes_.is_halved ? inner : 0;
    return located({count, inner + to_imag, to_imag, {}}, first, end, arguments_.length, 1);
  }

  Rows rows_at(Index place, Index count) const {
    Complex<Real>* memory = arguments_.work + sizes_.table() + place * sizes_.row();
    return {reinterpret_cast<Real*>(memory), sizes_.row() / 2, count};
  }

  /// The elements of a real sequence's spectrum that are their own conjugates have no phase.
  void clear_phases(const Rows& rows) const {
    for (Index row = 0; row < rows.count; ++row) {
      rows.spare.imag[row] = 0;
      if (sizes_.is_halved) rows.spare.imag[sizes_.points * rows.count + row] = 0;
    }
  }

  /// From half a spectrum in `spare` to the whole, or if halved to the spectrum whose transform has
  /// the even and the odd elements as its two parts.
  template <typename Part>
  void unfold_spectrum(const Rows rows) const {
    const Index points = sizes_.points, count = rows.count;
    clear_phases(rows);
    for (Index k = 0; k < points; ++k) {
      for (Index row = 0; row < count; row += kStep<Part>) {
        const Index at = k * count + row, opposite = (points - k) * count + row;
        if (sizes_.is_halved) {
          const auto low = rows.spare.template get<Part>(at);
          const auto high = rows.spare.template get<Part>(opposite).conjugate();
          rows.data.set(at, low + high + ((low - high) * half_roots_[k]).times_i());
        } else {
          const auto value = rows.spare.template get<Part>(min(at, opposite));
          rows.data.set(at, at < opposite ? value : value.conjugate());
        }
      }
    }
  }

  /// Leaves half a spectrum in `spare`. If halved, that joins those of the even and odd elements.
  template <typename Part>
  void fold_spectrum(const Rows rows) const {
    const Index points = sizes_.points, count = rows.count;
    for (Index k = 0; k <= arguments_.length / 2; ++k) {
      for (Index row = 0; row < count; row += kStep<Part>) {
        auto value = rows.data.template get<Part>((k == points ? 0 : k) * count + row);
        if (sizes_.is_halved) {
          const auto other =
              rows.data.template get<Part>((k == 0 ? 0 : points - k) * count + row).conjugate();
          value = (value + other - ((value - other) * half_roots_[k]).times_i()).scaled(Real{0.5});
        }
        rows.spare.set(k * count + row, value);
      }
    }
    clear_phases(rows);
  }

  static void clear_from(Index first, Index length, const Rows rows) {
    for (Index at = first * rows.count; at < length * rows.count; ++at) {
      rows.data.set(at, Parts<Real>{});
    }
  }

  /// The chirp is exp(-pi i k^2 / points). The spectrum of its conjugate follows it in the table.
  void prepare_convolution() const {
    const Index points = sizes_.points, padded = sizes_.padded;
    Rows filter = rows_at(0, 1);
    clear_from(points, padded, filter);
    for (Index k = 0, square = 0; k < points; square = (square + 2 * k + 1) % (2 * points), ++k) {
      chirp_[k] = Complex<Real>(root_of_unity(square, 2 * points));
      filter.data.set(k, Parts<Real>{chirp_[k].real, -chirp_[k].imag});
      if (k != 0) filter.data.set(padded - k, filter.data.get(k));
    }
    filter.transform(padded, roots_);
    for (Index k = 0; k < padded; ++k) {
      const Parts<Real> value = filter.data.get(k).scaled(1 / static_cast<Real>(padded));
      chirp_[points + k] = Complex<Real>(value.real, value.imag);
    }
  }

  enum class Conjugate : std::uint8_t { kNever, kBefore, kAfter };

  /// Multiplies element k of each row by `factors[k]`.
  template <typename Part, Conjugate kWhen>
  static void multiply(const Rows rows, const Complex<Real>* factors, Index length) {
    for (Index k = 0; k < length; ++k) {
      for (Index at = k * rows.count; at < (k + 1) * rows.count; at += kStep<Part>) {
        auto value = rows.data.template get<Part>(at);
        value = (kWhen == Conjugate::kBefore ? value.conjugate() : value) * factors[k];
        rows.data.set(at, kWhen == Conjugate::kAfter ? value.conjugate() : value);
      }
    }
  }

  /// Bluestein's method: as 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution.
  template <typename Part>
  void convolve(Rows& rows) const {
    const Index points = sizes_.points, padded = sizes_.padded;
    multiply<Part, Conjugate::kNever>(rows, chirp_, points);
    clear_from(points, padded, rows);
    rows.transform(padded, roots_);
    multiply<Part, Conjugate::kAfter>(rows, chirp_ + points, padded);
    rows.transform(padded, roots_);
    multiply<Part, Conjugate::kBefore>(rows, chirp_, points);
  }

  Fourier<Real> arguments_;
  FourierSizes sizes_;
  Complex<Real>* roots_;
  Complex<Real>* half_roots_;
  Complex<Real>* chirp_;
};

template <typename Real>
void transform_rows(Context& context, const Fourier<Real>& arguments) {
  constexpr Index kGroup = Wide<Real>::kCount;
  const Index rows = arguments.outer * arguments.inner;
  if (rows == 0 || arguments.length == 0) return;
  const Transform<Real> transform(arguments);
  if (rows < kGroup) return transform.template run<Real>(0, rows, 0);
  // Rows that lie side by side load as vectors, so a group stays among those if most of it is
  // filled.
  const Index run =
      4 * arguments.inner >= 3 * round_up(arguments.inner, kGroup) ? arguments.inner : rows;
  const Index per_run = ceil_div(run, kGroup), groups = rows / run * per_run;
  const Index shares = min(context.threads(), min(rows, FourierSizes::kRowsAtOnce) / kGroup);
  const auto run_shares = [&](Index begin, Index end) {
    for (Index group = groups * begin / shares; group < groups * end / shares; ++group) {
      const Index start = group / per_run * run, first = start + group % per_run * kGroup;
      transform.template run<typename Wide<Real>::Type>(first, min(first + kGroup, start + run),
                                                        begin * kGroup);
    }
  };
  parallel_for(context, shares, std::int64_t{rows / shares} * transform.cost_per_row(), run_shares);
}

}  // namespace
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
