// The Stockham FFT of lengths with small factors, for one instruction set.
//
// It needs no reordering pass, and its innermost loop runs over adjacent elements that share their
// twiddle factors. Interleaving several rows makes that loop a whole vector from the first pass on.

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// A complex number, or a vector of them.
template <typename Part>
struct Parts {
  Part real, imag;

  INGOT_INLINE Parts operator+(const Parts& b) const { return {real + b.real, imag + b.imag}; }
  INGOT_INLINE Parts operator-(const Parts& b) const { return {real - b.real, imag - b.imag}; }
  template <typename Real>
  INGOT_INLINE Parts operator*(Complex<Real> b) const {
    return {real * b.real - imag * b.imag, real * b.imag + imag * b.real};
  }
  template <typename Real>
  INGOT_INLINE Parts scaled(Real factor) const {
    return {real * factor, imag * factor};
  }
  INGOT_INLINE Parts times_i() const { return {-imag, real}; }
  INGOT_INLINE Parts conjugate() const { return {real, -imag}; }
};

/// Complex numbers with their real and imaginary parts apart.
template <typename Real>
struct Planes {
  Real *real, *imag;

  template <typename Part = Real>
  INGOT_INLINE Parts<Part> get(Index at) const {
    Parts<Part> value;
    __builtin_memcpy(&value.real, real + at, sizeof(Part));
    __builtin_memcpy(&value.imag, imag + at, sizeof(Part));
    return value;
  }
  template <typename Part>
  INGOT_INLINE void set(Index at, const Parts<Part>& value) const {
    __builtin_memcpy(real + at, &value.real, sizeof(Part));
    __builtin_memcpy(imag + at, &value.imag, sizeof(Part));
  }
};

template <typename Real>
struct Wide {
  // GCC ignores the attribute in an alias of a dependent type.
  typedef Real Type __attribute__((vector_size(sizeof(Vec))));  // NOLINT(modernize-use-using)
  static constexpr Index kCount = sizeof(Vec) / sizeof(Real);
};

/// Splits each of `width` interleaved sequences into `radix` sequences of `groups` elements.
template <typename Real>
struct FourierPass {
  Planes<Real> from, to;
  Index radix, groups, width;
  const Complex<Real>* roots;  ///< Every `step`th one is a root of order `radix * groups`.
  Index step;
};

/// Inputs j and radix - j meet conjugate roots, so their sum and difference halve the products.
template <typename Part, typename Real>
INGOT_INLINE void odd_butterfly(Index radix, const Complex<Real>* roots, Index step,
                                const Parts<Part>* x, Parts<Part>* y) {
  y[0] = x[0];
#pragma GCC unroll 2
  for (Index k = 1; k <= radix / 2; ++k) {
    Parts<Part> even = x[0], odd{};
    Index power = 0;
#pragma GCC unroll 2
    for (Index j = 1; j <= radix / 2; ++j) {
      power += power + k < radix ? k : k - radix;
      even = even + (x[j] + x[radix - j]).scaled(roots[power * step].real);
      odd = odd + (x[j] - x[radix - j]).scaled(roots[power * step].imag);
    }
    y[0] = y[0] + (x[k] + x[radix - k]);
    y[k] = even + odd.times_i();
    y[radix - k] = even - odd.times_i();
  }
}

/// A `kRadix` of 0 stands for any odd one.
template <Index kRadix, typename Part, typename Real>
INGOT_INLINE void butterfly(const FourierPass<Real>& pass, Index group, Index at) {
  constexpr Index kCapacity = kRadix != 0 ? kRadix : FourierSizes::kMaxRadix;
  const Index radix = kRadix != 0 ? kRadix : pass.radix;
  Parts<Part> x[kCapacity], y[kCapacity];
  x[0] = pass.from.template get<Part>(group * pass.width + at);
#pragma GCC unroll 4
  for (Index j = 1; j < radix; ++j) {
    x[j] = pass.from.template get<Part>((group + j * pass.groups) * pass.width + at);
  }
  if constexpr (kRadix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (kRadix == 4) {
    y[0] = (x[0] + x[2]) + (x[1] + x[3]);
    y[1] = (x[0] - x[2]) - (x[1] - x[3]).times_i();
    y[2] = (x[0] + x[2]) - (x[1] + x[3]);
    y[3] = (x[0] - x[2]) + (x[1] - x[3]).times_i();
  } else {
    odd_butterfly(radix, pass.roots, pass.groups * pass.step, x, y);
  }
  pass.to.set(radix * group * pass.width + at, y[0]);
#pragma GCC unroll 4
  for (Index k = 1; k < radix; ++k) {
    pass.to.set((radix * group + k) * pass.width + at, y[k] * pass.roots[group * k * pass.step]);
  }
}

template <Index kRadix, typename Real>
void run_pass(const FourierPass<Real> pass) {
  for (Index group = 0; group < pass.groups; ++group) {
    Index at = 0;
    for (; at + Wide<Real>::kCount <= pass.width; at += Wide<Real>::kCount) {
      butterfly<kRadix, typename Wide<Real>::Type>(pass, group, at);
    }
    for (; at < pass.width; ++at) butterfly<kRadix, Real>(pass, group, at);
  }
}

/// Rows of complex numbers in the caller's memory. Distances count real numbers.
template <typename Real>
struct StridedRows {
  static constexpr int kCount = Wide<Real>::kCount;
  using Vector = typename Wide<Real>::Type;

  /// Reads `length` elements of each row into interleaved planes.
  void load(const Real* source, Index length, Planes<Real> planes, Real imag_factor) const {
    Index k = 0;
    for (; has_squares() && k + kCount / 2 <= length; k += kCount / 2) {
      Vector square[kCount];
#pragma GCC unroll 16
      for (int row = 0; row < kCount; ++row) {
        __builtin_memcpy(&square[row], source + starts[row] + 2 * k, sizeof(Vector));
      }
      transpose<kCount / 2>(square, std::make_integer_sequence<int, kCount>{});
#pragma GCC unroll 8
      for (Index j = 0; j < kCount / 2; ++j) {
        planes.set((k + j) * kCount, Parts<Vector>{square[2 * j], square[2 * j + 1] * imag_factor});
      }
    }
    for (const bool is_adjacent = are_adjacent(); is_adjacent && k < length; ++k) {
      const Real* at = source + starts[0] + k * stride;
      Vector first, second{};
      __builtin_memcpy(&first, at, sizeof(Vector));
      if (to_imag != 0)
        __builtin_memcpy(&second, at + (is_paired() ? kCount : to_imag), sizeof(Vector));
      const Parts<Vector> parts =
          is_paired() ? unzipped(first, second, Lanes{}) : Parts<Vector>{first, second};
      planes.set(k * kCount, Parts<Vector>{parts.real, parts.imag * imag_factor});
    }
    for (; k < length; ++k) {
      for (Index row = 0; row < count; ++row) {
        const Real* at = source + starts[row] + k * stride;
        planes.set(k * count + row, Parts<Real>{*at, to_imag == 0 ? 0 : at[to_imag] * imag_factor});
      }
    }
  }

  void store(Real* target, Index length, Planes<Real> planes, Parts<Real> factors) const {
    Index k = 0;
    for (; has_squares() && k + kCount / 2 <= length; k += kCount / 2) {
      Vector square[kCount];
#pragma GCC unroll 8
      for (Index j = 0; j < kCount / 2; ++j) {
        const Parts<Vector> value = planes.template get<Vector>((k + j) * kCount);
        square[2 * j] = value.real * factors.real;
        square[2 * j + 1] = value.imag * factors.imag;
      }
      transpose<kCount / 2>(square, std::make_integer_sequence<int, kCount>{});
#pragma GCC unroll 16
      for (int row = 0; row < kCount; ++row) {
        __builtin_memcpy(target + starts[row] + 2 * k, &square[row], sizeof(Vector));
      }
    }
    for (const bool is_adjacent = are_adjacent(); is_adjacent && k < length; ++k) {
      Real* at = target + starts[0] + k * stride;
      Parts<Vector> parts = planes.template get<Vector>(k * kCount);
      parts = {parts.real * factors.real, parts.imag * factors.imag};
      if (is_paired()) parts = zipped(parts, Lanes{});
      __builtin_memcpy(at, &parts.real, sizeof(Vector));
      if (to_imag != 0)
        __builtin_memcpy(at + (is_paired() ? kCount : to_imag), &parts.imag, sizeof(Vector));
    }
    for (; k < length; ++k) {
      for (Index row = 0; row < count; ++row) {
        Real* at = target + starts[row] + k * stride;
        *at = planes.real[k * count + row] * factors.real;
        if (to_imag != 0) at[to_imag] = planes.imag[k * count + row] * factors.imag;
      }
    }
  }

  bool has_squares() const { return count == kCount && stride == 2 && to_imag == 1; }

  /// Whether the two parts of a number are neighbours.
  bool is_paired() const { return to_imag == 1; }

  /// Whether the rows lie side by side, as they do along any dimension but the last.
  bool are_adjacent() const {
    bool are = count == kCount;
    for (Index row = 1; are && row < kCount; ++row)
      are = starts[row] == starts[0] + (is_paired() ? 2 : 1) * row;
    return are;
  }

  using Lanes = std::make_integer_sequence<int, kCount>;

  template <int... kLane>
  static INGOT_INLINE Parts<Vector> unzipped(Vector a, Vector b,
                                             std::integer_sequence<int, kLane...> /*all*/) {
    return {__builtin_shufflevector(a, b, (2 * kLane)...),
            __builtin_shufflevector(a, b, (2 * kLane + 1)...)};
  }

  template <int... kLane>
  static INGOT_INLINE Parts<Vector> zipped(const Parts<Vector>& x,
                                           std::integer_sequence<int, kLane...> /*all*/) {
    return {
        __builtin_shufflevector(x.real, x.imag, (kLane / 2 + kLane % 2 * kCount)...),
        __builtin_shufflevector(x.real, x.imag, ((kCount + kLane) / 2 + kLane % 2 * kCount)...)};
  }

  Index count;
  Index stride;
  Index to_imag;  ///< From a real part; 0 if there are no imaginary parts.
  Index starts[kCount];
};

/// Rows of complex numbers, with element j of row r at j * count + r, and as much spare memory.
template <typename Real>
struct InterleavedRows {
  InterleavedRows(Real* memory, Index length, Index rows)
      : data{memory, memory + length * rows},
        spare{memory + 2 * length * rows, memory + 3 * length * rows},
        count(rows) {}

  /// The forward transform. `roots` are the powers of exp(-2 pi i / length).
  void transform(Index length, const Complex<Real>* roots) {
    for (Index done = 1; done < length;) {
      const Index rest = length / done;
      Index radix = rest % 4 == 0 ? 4 : 2;
      while (rest % radix != 0) ++radix;
      const auto run = radix == 4   ? run_pass<4, Real>
                       : radix == 2 ? run_pass<2, Real>
                       : radix == 3 ? run_pass<3, Real>
                       : radix == 5 ? run_pass<5, Real>
                                    : run_pass<0, Real>;
      run({data, spare, radix, rest / radix, count * done, roots, done});
      std::swap(data, spare);
      done *= radix;
    }
  }

  Planes<Real> data, spare;
  Index count;
};

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
