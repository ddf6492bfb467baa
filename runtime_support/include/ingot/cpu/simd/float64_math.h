// Elementary functions on vectors of doubles. Part of target_begin.h.
//
// Each is within 4 units in the last place, and treats NaN, infinities, overflow and underflow as
// the C library does. The polynomials are Taylor's, but for those of erf, which are Chebyshev's.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE::float64 {
namespace math_detail {

/// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
constexpr double kRoundingShift = 0x1.8p52;

/// The sum of x^i `coefficient(i)`, for i from kFirst below kEnd, divided by x^kFirst.
template <double (*kCoefficient)(int), int kEnd, int kFirst = 0>
INGOT_INLINE Vec series([[maybe_unused]] Vec x) {
  constexpr double kLowest = kCoefficient(kFirst);
  if constexpr (kFirst + 1 == kEnd) {
    return broadcast(kLowest);
  } else {
    return fma(series<kCoefficient, kEnd, kFirst + 1>(x), x, broadcast(kLowest));
  }
}

constexpr double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }
constexpr double exp_term(int i) { return 1 / factorial(i); }
constexpr double atanh_term(int i) { return 2.0 / (2 * i + 1); }
constexpr double sine_term(int i) { return (i % 2 == 0 ? 1 : -1) / factorial(2 * i + 1); }
constexpr double cosine_term(int i) { return (i % 2 == 0 ? 1 : -1) / factorial(2 * i); }

/// erf(x) / x in powers of x^2, up to 1.
constexpr double near_erf_term(int i) {
  constexpr double kTerms[] = {
      1.1283791670955126,      -0.3761263890318375,     0.11283791670954879,
      -0.026866170645076792,   0.0052239776248180145,   -0.000854832698083379,
      0.0001205533111164271,   -1.4925595266831182e-05, 1.6461000484121368e-06,
      -1.6350312701054695e-07, 1.4659775274047436e-08,  -1.1372848856791674e-09,
      5.957176147748911e-11};
  return kTerms[i];
}

/// (1 - erf(x)) e^(x^2) in powers of (x - 2.5) / (x + 2.5), from 1 to 6.
constexpr double far_erf_term(int i) {
  constexpr double kTerms[] = {
      0.2108063640611436,      -0.37173673394897294,    0.2517131932174488,
      -0.12503305237891782,    0.03992253907546523,     -0.003993701160123029,
      -0.0026423659518134547,  0.0008759152875774328,   0.0002283799633257643,
      -0.00012887483134837842, -3.4175718896856294e-05, 1.8596747731144528e-05,
      7.499735050763299e-06,   -2.2328516517555215e-06, -1.587633893127344e-06};
  return kTerms[i];
}

/// Splits x, held within [low, 710], as n ln 2 + r. Returns e^r - 1; the low bits of `biased` get
/// n + 1023.
INGOT_INLINE Vec reduced_expm1(Vec x, double low, Bits& biased) {
  x = clamp_max(clamp_min(x, broadcast(low)), broadcast(710));
  const Vec shift = broadcast(kRoundingShift + 1023);
  const Vec shifted = fma(x, broadcast(1.4426950408889634), shift);
  const Vec n = shifted - shift;
  biased = to_bits(shifted);
  const Vec r = fma(n, broadcast(-kLn2Low), fma(n, broadcast(-kLn2High), x));
  return fma(r * r, series<exp_term, 14, 2>(r), r);
}

INGOT_INLINE Vec power_of_two(Bits biased) { return from_bits(biased << 52); }

INGOT_INLINE Vec sine_or_cosine(Vec x, bool is_cosine) {
  const Vec shifted = fma(x, broadcast(0.6366197723675814), broadcast(kRoundingShift));
  const Vec n = shifted - kRoundingShift;
  // pi / 2 in three parts, the first two of 33 bits, so that their products are exact.
  const Vec r = x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2e037073p-69;
  const Vec r2 = r * r;
  const Bits quadrant = to_bits(shifted) + (is_cosine ? 1 : 0);
  const Vec magnitude =
      select((quadrant & 1) == 0, r * series<sine_term, 9>(r2), series<cosine_term, 10>(r2));
  Vec result = from_bits(to_bits(magnitude) ^ (quadrant >> 1 << 63));
  constexpr double kLargestReducible = 0x1p16;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (__builtin_expect(__builtin_fabs(x[lane]) <= kLargestReducible, 1)) continue;
    result[lane] = is_cosine ? __builtin_cos(x[lane]) : __builtin_sin(x[lane]);
  }
  return result;
}

}  // namespace math_detail

INGOT_INLINE Vec exp(Vec x) {
  using namespace math_detail;
  Bits biased;
  const Vec rest = reduced_expm1(x, -746, biased) + 1.0;
  // 2^n as two factors, each a normal number even where the result overflows or is subnormal.
  const Bits total = biased + 1023;
  const Bits half = total >> 1;
  return rest * power_of_two(half) * power_of_two(total - half);
}

INGOT_INLINE Vec expm1(Vec x) {
  using namespace math_detail;
  Bits biased;
  const Vec rest = reduced_expm1(x, -40, biased);
  // Half the scale stays finite for every x whose result does.
  const Vec half_scale = power_of_two(biased - 1);
  const Vec half = fma(half_scale, rest, half_scale - 0.5);
  return select(abs(x) < 0x1p-54, x, half + half);
}

INGOT_INLINE Vec sigmoid(Vec x) { return 1.0 / (exp(-x) + 1.0); }

INGOT_INLINE Vec tanh(Vec x) {
  const Vec excess = expm1(clamp_max(abs(x + x), broadcast(40)));
  return from_bits(to_bits(excess / (excess + 2.0)) | (to_bits(x) & kSignBit));
}

static inline Vec erf(Vec x) {
  using namespace math_detail;
  const Vec size = clamp_max(abs(x), broadcast(6));
  const Vec inner = size * series<near_erf_term, 13>(size * size);
  const Vec outer = 1.0 - exp(-size * size) * series<far_erf_term, 15>((size - 2.5) / (size + 2.5));
  return from_bits(to_bits(select(size < 1.0, inner, outer)) | (to_bits(x) & kSignBit));
}

static inline Vec log(Vec x) {
  using namespace math_detail;
  const Mask subnormal = x < 0x1p-1022;
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  constexpr std::uint64_t kSqrtHalf = 0x3fe6a09e667f3bcd, kFraction = (std::uint64_t{1} << 52) - 1;
  const Bits offset = to_bits(select(subnormal, x * 0x1p52, x)) - kSqrtHalf + kSignBit;
  const Vec shifted = from_bits(offset >> 52 | to_bits(broadcast(kRoundingShift)));
  const Vec n = shifted - (kRoundingShift + 2048) - select(subnormal, broadcast(52), Vec{});
  const Vec f = from_bits((offset & kFraction) + kSqrtHalf) - 1.0;
  // log(1 + f) = 2 atanh(s) = 2s + s tail, and 2s = f - s f.
  const Vec s = f / (f + 2.0);
  const Vec tail = s * s * series<atanh_term, 11, 1>(s * s);
  const Vec result = fma(n, broadcast(kLn2High), f + fma(s, tail - f, n * kLn2Low));
  const Vec not_positive =
      select(x == 0.0, broadcast(-__builtin_inf()), broadcast(__builtin_nan("")));
  return select(x > 0.0, select(x == __builtin_inf(), x, result), not_positive);
}

static inline Vec log1p(Vec x) {
  const Vec sum = x + 1.0;
  // The first-order effect of what rounding the sum lost.
  const Vec correction = (x - (sum - 1.0)) / sum;
  return select(sum == 1.0, x, log(sum) + select(is_nan(correction), Vec{}, correction));
}

/// Lanes beyond 2^16 go through the C library.
static inline Vec sin(Vec x) { return math_detail::sine_or_cosine(x, false); }
static inline Vec cos(Vec x) { return math_detail::sine_or_cosine(x, true); }

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE::float64
