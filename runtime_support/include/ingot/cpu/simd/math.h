// Elementary functions on vectors. Part of target_begin.h.
//
// Each states its largest error in units in the last place (ulp) of the exact result, and treats
// NaN, infinities, overflow and underflow as the C library does.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace math_detail {

constexpr float kInfinity = __builtin_inff();

/// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

/// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
constexpr float kRoundingShift = 0x1.8p23F;

/// Coefficients come lowest power first.
template <typename... Rest>
INGOT_INLINE Vec polynomial([[maybe_unused]] Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return broadcast(first);
  } else {
    return fma(polynomial(x, rest...), x, broadcast(first));
  }
}

INGOT_INLINE Vec clamp(Vec x, float low, float high) {
  return clamp_max(clamp_min(x, broadcast(low)), broadcast(high));
}

/// Splits x as n ln 2 + r with |r| <= ln 2 / 2. Returns r; the low bits of `biased` get n + 127.
INGOT_INLINE Vec reduce_by_ln2(Vec x, Bits& biased) {
  const Vec shift = broadcast(kRoundingShift + 127);
  const Vec shifted = fma(x, broadcast(1.44269504F), shift);
  const Vec n = shifted - shift;
  biased = to_bits(shifted);
  return fma(n, broadcast(-kLn2Low), fma(n, broadcast(-kLn2High), x));
}

INGOT_INLINE Vec power_of_two(Bits biased) { return from_bits(biased << 23); }

/// The minimax polynomial for e^r on the range that reduce_by_ln2 leaves.
constexpr float kExpTerms[] = {1.0F,         0.999999702F,  0.499991477F,
                               0.166676372F, 0.0418980978F, 0.00829029549F};

INGOT_INLINE Vec exp_reduced(Vec r) {
  return polynomial(r, kExpTerms[0], kExpTerms[1], kExpTerms[2], kExpTerms[3], kExpTerms[4],
                    kExpTerms[5]);
}

/// sin(x + quarter_turns * pi / 2), for |x| <= kLargestReducibleAngle.
constexpr float kLargestReducibleAngle = 0x1p17F;
INGOT_INLINE Vec shifted_sine(Vec x, std::uint32_t quarter_turns) {
  using Doubles = double __attribute__((vector_size(kLanes * 8)));
  const Vec shifted = fma(x, broadcast(0.636619772F), broadcast(kRoundingShift));
  const Doubles n = __builtin_convertvector(shifted - kRoundingShift, Doubles);
  // pi / 2 in two parts, the first of 33 bits, keeps the result accurate near its zeros.
  const Doubles reduced =
      __builtin_convertvector(x, Doubles) - n * 1.5707963267341256 - n * 6.077100506506192e-11;
  const Vec r = __builtin_convertvector(reduced, Vec);
  const Vec r2 = r * r;
  const Vec sine = r * polynomial(r2, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const Vec cosine =
      polynomial(r2, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const Bits quadrant = to_bits(shifted) + quarter_turns;
  return from_bits(to_bits(select((quadrant & 1) == 0, sine, cosine)) ^ (quadrant >> 1 << 31));
}

INGOT_INLINE Vec sine_or_cosine(Vec x, bool cosine) {
  Vec result = shifted_sine(x, cosine ? 1 : 0);
  if (reduce_maximum(abs(x)) <= kLargestReducibleAngle) return result;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (__builtin_fabsf(x[lane]) <= kLargestReducibleAngle) continue;
    result[lane] = cosine ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
  }
  return result;
}

}  // namespace math_detail

/// Within 3 ulp.
INGOT_INLINE Vec exp(Vec x) {
  using namespace math_detail;
  Bits biased;
  const Vec r = reduce_by_ln2(clamp(x, -105.0F, 89.0F), biased);
  // 2^n as two factors, each a normal number even where the result overflows or is subnormal.
  const Bits total = biased + 127;
  const Bits half = total >> 1;
  return exp_reduced(r) * power_of_two(half) * power_of_two(total - half);
}

/// Within 3 ulp.
static inline Vec expm1(Vec x) {
  using namespace math_detail;
  Bits biased;
  const Vec r = reduce_by_ln2(clamp(x, -20.0F, 89.0F), biased);
  const Vec series = polynomial(r, 0.5F, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  // Half the scale stays finite for every x whose result does.
  const Vec half_scale = power_of_two(biased - 1);
  const Vec half = fma(half_scale, fma(r * r, series, r), half_scale - 0.5F);
  return select(abs(x) < 0x1p-25F, x, half + half);
}

/// Within 4 ulp; subnormal results may become zero.
INGOT_INLINE Vec sigmoid(Vec x) {
  using namespace math_detail;
  Bits biased;
  // At the upper bound the power of two is infinite, which makes the result zero.
  const Vec r = reduce_by_ln2(clamp(-x, -20.0F, 89.0F), biased);
  return 1.0F / fma(exp_reduced(r), power_of_two(biased), broadcast(1));
}

/// Within 2 ulp.
static inline Vec log(Vec x) {
  using namespace math_detail;
  const Mask subnormal = x < 0x1p-126F;
  const Bits bits = to_bits(select(subnormal, x * 0x1p23F, x));
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  constexpr std::uint32_t kSqrtHalf = 0x3f3504f3;
  const Bits offset = bits - kSqrtHalf;
  const Mask exponent = (reinterpret_cast<Mask>(offset) >> 23) - (subnormal & 23);
  const Vec n = __builtin_convertvector(exponent, Vec);
  const Vec f = from_bits((offset & 0x7fffffU) + kSqrtHalf) - 1.0F;
  // log(1 + f) = 2 atanh(s) = 2s + s tail, and 2s = f - s f.
  const Vec s = f / (f + 2.0F);
  const Vec s2 = s * s;
  const Vec tail = s2 * polynomial(s2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Vec result = fma(n, broadcast(kLn2High), f + fma(s, tail - f, n * kLn2Low));
  const Vec not_positive = select(x == 0.0F, broadcast(-kInfinity), broadcast(__builtin_nanf("")));
  return select(x > 0.0F, select(x == kInfinity, x, result), not_positive);
}

/// Within 3 ulp.
static inline Vec log1p(Vec x) {
  const Vec sum = x + 1.0F;
  // The first-order effect of what rounding the sum lost.
  const Vec correction = (x - (sum - 1.0F)) / sum;
  return select(sum == 1.0F, x, log(sum) + select(is_nan(correction), Vec{}, correction));
}

// tanh and erf are x times a minimax ratio of polynomials in x^2. Past the fitted range the ratio
// is held constant, so the product passes 1 and the clamp makes saturation exact.

/// Within 7 ulp.
INGOT_INLINE Vec tanh(Vec x) {
  using namespace math_detail;
  const Vec x2 = clamp_max(x * x, broadcast(81.0F));
  const Vec p = polynomial(x2, 1.0F, 0.133839801F, 0.00349899568F, 2.06612549e-5F, 1.34198119e-8F);
  const Vec q = polynomial(x2, 1.0F, 0.46717301F, 0.0258902051F, 3.29103757e-4F, 7.80472533e-7F);
  return clamp(x * p / q, -1.0F, 1.0F);
}

/// Within 8 ulp.
INGOT_INLINE Vec erf(Vec x) {
  using namespace math_detail;
  const Vec x2 = clamp_max(x * x, broadcast(15.3664F));
  const Vec p = polynomial(x2, 1.12837923F, 0.176316708F, 0.0509412326F, 0.00318209874F,
                           2.75421422e-4F, 2.20292031e-6F);
  const Vec q = polynomial(x2, 1.0F, 0.489591211F, 0.108337596F, 0.0137906587F, 0.00102830061F,
                           3.91881076e-5F);
  return clamp(x * p / q, -1.0F, 1.0F);
}

/// Within 2 ulp.
INGOT_INLINE Vec hypot(Vec x, Vec y) {
  using namespace math_detail;
  const Vec larger = clamp_min(abs(x), abs(y));
  // Powers of two that keep the squares in range.
  const Mask is_large = larger > 0x1p60F, is_small = larger < 0x1p-50F;
  const Vec scale =
      select(is_large, broadcast(0x1p-70F), select(is_small, broadcast(0x1p90F), broadcast(1)));
  const Vec unscale =
      select(is_large, broadcast(0x1p70F), select(is_small, broadcast(0x1p-90F), broadcast(1)));
  const Vec length = sqrt(fma(x * scale, x * scale, y * scale * (y * scale))) * unscale;
  return select((abs(x) == kInfinity) | (abs(y) == kInfinity), broadcast(kInfinity), length);
}

/// Both within 3 ulp. Lanes beyond 2^17 go through the C library.
static inline Vec sin(Vec x) { return math_detail::sine_or_cosine(x, false); }
static inline Vec cos(Vec x) { return math_detail::sine_or_cosine(x, true); }

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
