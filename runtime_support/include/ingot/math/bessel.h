// Bessel and Airy functions. Part of special.h.
#ifndef INGOT_MATH_BESSEL_H
#define INGOT_MATH_BESSEL_H

#include <ingot/host_device.h>
#include <ingot/math.h>

#include <cmath>
#include <limits>

namespace ingot::INGOT_ABI::math::special {

inline constexpr double kPi = 3.14159265358979324;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

#if defined(__MINGW32__) && !defined(__clang__)
// Windows has these too, but MinGW's <math.h> hides them under -std=c++17.
inline double j0(double x) { return __builtin_j0(x); }
inline double j1(double x) { return __builtin_j1(x); }
inline double y0(double x) { return __builtin_y0(x); }
inline double y1(double x) { return __builtin_y1(x); }
#endif

INGOT_HOST_DEVICE inline double bessel_j0(double x) { return is_infinite(x) ? kNan : j0(x); }
INGOT_HOST_DEVICE inline double bessel_j1(double x) { return is_infinite(x) ? kNan : j1(x); }
INGOT_HOST_DEVICE inline double bessel_y0(double x) { return is_infinite(x) ? kNan : y0(x); }
INGOT_HOST_DEVICE inline double bessel_y1(double x) { return is_infinite(x) ? kNan : y1(x); }

INGOT_HOST_DEVICE inline double spherical_bessel_j0(double x) {
  if (is_infinite(x)) return 0;
  return x == 0 ? 1 : std::sin(x) / x;
}

/// exp(-x) I(order, x), for order 0 or 1 and x >= 0: the power series, then the asymptotic one.
INGOT_HOST_DEVICE inline double scaled_bessel_i(int order, double x) {
  double term = 1, sum = 1;
  if (x < 20) {
    for (int k = 1; term > kEpsilon * sum; ++k) sum += term *= x * x / (4 * k * (k + order));
    return sum * (order == 0 ? 1 : x / 2) * std::exp(-x);
  }
  for (int k = 1; k < 25; ++k) sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
  return sum / std::sqrt(2 * kPi * x);
}

INGOT_HOST_DEVICE inline double i0e(double x) { return scaled_bessel_i(0, std::fabs(x)); }
INGOT_HOST_DEVICE inline double i1e(double x) {
  return std::copysign(scaled_bessel_i(1, std::fabs(x)), x);
}
INGOT_HOST_DEVICE inline double i0(double x) { return i0e(x) * std::exp(std::fabs(x)); }
INGOT_HOST_DEVICE inline double i1(double x) { return i1e(x) * std::exp(std::fabs(x)); }

/// exp(x) K(order, x), the integral of exp(-2 x sinh^2(t / 2)) cosh(order t) over t >= 0. That is
/// smooth and decays so fast that the trapezoidal rule is exact to rounding with few points.
INGOT_HOST_DEVICE inline double scaled_bessel_k(double order, double x) {
  if (!(x > 0)) return x == 0 ? kInfinity : kNan;
  if (x == kInfinity) return 0;
  const double step = 0.2 / std::sqrt(1 + x / 4);
  double term = 1, sum = 0.5;
  for (int k = 1; term > kEpsilon * sum; ++k) {
    const double half_sinh = std::sinh(k * step / 2);
    sum += term = std::exp(-2 * half_sinh * half_sinh * x) * std::cosh(order * k * step);
  }
  return sum * step;
}

INGOT_HOST_DEVICE inline double scaled_modified_bessel_k0(double x) {
  return scaled_bessel_k(0, x);
}
INGOT_HOST_DEVICE inline double scaled_modified_bessel_k1(double x) {
  return scaled_bessel_k(1, x);
}
INGOT_HOST_DEVICE inline double modified_bessel_k0(double x) {
  return scaled_bessel_k(0, x) * std::exp(-x);
}
INGOT_HOST_DEVICE inline double modified_bessel_k1(double x) {
  return scaled_bessel_k(1, x) * std::exp(-x);
}

/// Through K above 1, by the power series down to -7, and by the asymptotic series below.
INGOT_HOST_DEVICE inline double airy_ai(double x) {
  if (!is_finite(x)) return kNan;
  const double size = std::fabs(x), phase = 2 * size * std::sqrt(size) / 3;
  if (x > 1) return std::sqrt(x / 3) / kPi * scaled_bessel_k(1.0 / 3, phase) * std::exp(-phase);
  if (x > -7) {
    double even = 0.355028053887817239, odd = -0.258819403792806798 * x, sum = even + odd;
    for (int k = 3; k < 100; k += 3) {
      sum += even *= x * x * x / (k * (k - 1));
      sum += odd *= x * x * x / (k * (k + 1));
    }
    return sum;
  }
  double term = 1, sum = 0;
  for (int k = 0; k < 24; ++k) {
    sum += term * std::cos(phase - kPi / 4 - k * kPi / 2);
    term *= (6 * k + 1) * (6 * k + 5) / (72 * (k + 1) * phase);
  }
  return sum / std::sqrt(kPi * std::sqrt(size));
}

}  // namespace ingot::INGOT_ABI::math::special

#endif
