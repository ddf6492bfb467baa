// The functions of torch.special, in double precision. At poles and outside their domains they give
// what PyTorch gives.
#ifndef INGOT_MATH_SPECIAL_H
#define INGOT_MATH_SPECIAL_H

#include <ingot/host_device.h>
#include <ingot/math.h>
#include <ingot/math/bessel.h>
#include <ingot/math/polynomials.h>
#include <ingot/math/rotated_boxes.h>
#include <ingot/math/samplers.h>

#include <cmath>
#include <cstdint>

namespace ingot::INGOT_ABI::math::special {

template <typename T>
INGOT_HOST_DEVICE T gcd(T a, T b) {
  while (b != 0) {
    const T rest = fmod(a, b);
    a = b;
    b = rest;
  }
  return abs(a);
}

template <typename T>
INGOT_HOST_DEVICE T lcm(T a, T b) {
  if (a == 0 || b == 0) return 0;
  const auto cofactor = static_cast<std::uint64_t>(trunc_divide(a, gcd(a, b)));
  return abs(static_cast<T>(cofactor * static_cast<std::uint64_t>(b)));
}

// The two results of frexp.

INGOT_HOST_DEVICE inline double mantissa(double x) {
  int unused = 0;
  return std::frexp(x, &unused);
}

INGOT_HOST_DEVICE inline double exponent(double x) {
  return x == 0 || !is_finite(x) ? 0 : std::logb(x) + 1;
}

INGOT_HOST_DEVICE inline double lgamma(double x) { return std::lgamma(x); }

/// The Bernoulli numbers B2, B4, ..., for asymptotic series. A device cannot read a global array.
struct Bernoulli {
  double numbers[8] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
};

INGOT_HOST_DEVICE inline double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double fraction = x - std::trunc(x);
    return fraction == 0 ? kNan : digamma(1 - x) - kPi / std::tan(kPi * fraction);
  }
  double sum = 0;
  while (x < 10) sum -= 1 / x++;
  double power = 1, order = 0;
  for (const double bernoulli : Bernoulli().numbers) {
    power /= x * x;
    order += 2;
    sum -= bernoulli * power / order;
  }
  return sum + std::log(x) - 0.5 / x;
}

/// Hurwitz's, the sum of (q + k)^-s over k, by the Euler-Maclaurin formula.
INGOT_HOST_DEVICE inline double zeta(double s, double q) {
  if (s == 1) return kInfinity;
  if (s < 1) return kNan;
  if (q <= 0 && q == std::floor(q)) return kInfinity;
  if (q <= 0 && s != std::floor(s)) return kNan;
  double sum = 0;
  for (int k = 0; k < 12 || q < 12; ++k) {
    const double term = std::pow(q++, -s);
    sum += term;
    if (std::fabs(term) < kEpsilon * std::fabs(sum)) return sum;
  }
  const double last = std::pow(q, -s);
  sum += last * (q / (s - 1) + 0.5);
  double factor = last * s / (2 * q), order = 2;
  for (const double bernoulli : Bernoulli().numbers) {
    sum += bernoulli * factor;
    factor *= (s + order - 1) * (s + order) / ((order + 1) * (order + 2) * q * q);
    order += 2;
  }
  return sum;
}

INGOT_HOST_DEVICE inline double polygamma(double x, double order) {
  if (order == 0) return digamma(x);
  if (order == 1 && x == kInfinity) return 0;
  if (order == 1 && x < 0.5) return std::pow(kPi / std::sin(kPi * x), 2.0) - zeta(2, 1 - x);
  return (std::fmod(order, 2.0) == 0 ? -1 : 1) * std::tgamma(order + 1) * zeta(order + 1, x);
}

/// The regularized incomplete gamma function, over [0, x] or over [x, infinity).
INGOT_HOST_DEVICE inline double incomplete_gamma(double a, double x, bool is_upper) {
  const auto from_lower = [=](double lower) { return is_upper ? 1 - lower : lower; };
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == kInfinity))) return kNan;
  if (a == 0 || x == kInfinity) return from_lower(1);
  if (x == 0 || a == kInfinity) return from_lower(0);
  // Both expansions take about sqrt(a) terms, and x^a / gamma(a) loses digits as a grows. Past this
  // point, Wilson and Hilferty's normal approximation is the more accurate.
  if (a > 1e7) {
    const double z = (std::cbrt(x / a) - 1 + 1 / (9 * a)) * std::sqrt(4.5 * a);
    return std::erfc(is_upper ? z : -z) / 2;
  }
  const double scale = std::exp(a * std::log(x) - x - std::lgamma(a));
  if (x < a + 1) {
    double term = 1 / a, sum = term;
    for (int k = 1; term > kEpsilon * sum; ++k) sum += term *= x / (a + k);
    return from_lower(scale * sum);
  }
  // Legendre's continued fraction, evaluated forwards by Lentz's method.
  double denominator = x + 1 - a, above = kInfinity, below = 1 / denominator, fraction = below;
  for (int k = 1; k < 100000; ++k) {
    const double numerator = k * (a - k);
    denominator += 2;
    below = 1 / (denominator + numerator * below);
    above = denominator + numerator / above;
    fraction *= above * below;
    if (std::fabs(above * below - 1) < 4 * kEpsilon) break;
  }
  return is_upper ? scale * fraction : 1 - scale * fraction;
}

INGOT_HOST_DEVICE inline double lower_gamma(double a, double x) {
  return incomplete_gamma(a, x, false);
}
INGOT_HOST_DEVICE inline double upper_gamma(double a, double x) {
  return incomplete_gamma(a, x, true);
}

inline constexpr double kSqrt2 = 1.41421356237309505, kSqrtPi = 1.77245385090551603;

/// exp(x^2) erfc(x).
INGOT_HOST_DEVICE inline double erfcx(double x) {
  if (!(x > 20)) return std::exp(x * x) * std::erfc(x);
  double term = 1, sum = 1;
  for (int k = 1; k < 10; ++k) sum += term *= (0.5 - k) / (x * x);
  return sum / (kSqrtPi * x);
}

/// The logarithm of the standard normal distribution function.
INGOT_HOST_DEVICE inline double log_ndtr(double x) {
  const double t = x / kSqrt2;
  return x < -1 ? std::log(erfcx(-t) / 2) - t * t : std::log1p(-std::erfc(t) / 2);
}

/// The x at which erfc is `tail`, for tail in [0, 1]. The logarithm of erfc is concave, so Newton's
/// method closes in from above.
INGOT_HOST_DEVICE inline double erfc_inverse(double tail) {
  if (tail == 0) return kInfinity;
  const double target = std::log(tail);
  double x = std::sqrt(-target);
  for (int step = 0; step < 6; ++step) {
    const double scaled = erfcx(x);
    x += (std::log(scaled) - x * x - target) * scaled * kSqrtPi / 2;
  }
  return x;
}

INGOT_HOST_DEVICE inline double erfinv(double y) {
  if (!(std::fabs(y) < 0.5)) return std::copysign(erfc_inverse(1 - std::fabs(y)), y);
  double x = y * kSqrtPi / 2;
  for (int step = 0; step < 4; ++step) x -= (std::erf(x) - y) * std::exp(x * x) * kSqrtPi / 2;
  return x;
}

/// The inverse of the standard normal distribution function.
INGOT_HOST_DEVICE inline double ndtri(double p) {
  return kSqrt2 * (p < 0.25 ? -erfc_inverse(2 * p) : erfinv(2 * p - 1));
}

}  // namespace ingot::INGOT_ABI::math::special

#endif
