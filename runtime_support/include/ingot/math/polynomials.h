// The classical orthogonal polynomials. Part of special.h.
//
// A degree is rounded towards zero, and a negative one gives zero.
#ifndef INGOT_MATH_POLYNOMIALS_H
#define INGOT_MATH_POLYNOMIALS_H

#include <ingot/host_device.h>
#include <ingot/math.h>

#include <cmath>
#include <cstdint>

namespace ingot::INGOT_ABI::math::special {

/// From P(0) = 1 and P(1) = `first`, by P(k + 1) = next(k, P(k), P(k - 1)).
template <typename Next>
INGOT_HOST_DEVICE double by_recurrence(double degree, double first, const Next& next) {
  if (!(degree > -1 && degree < 0x1p63)) return 0;
  if (degree < 1) return 1;
  double previous = 1, current = first;
  for (std::int64_t k = 1; k < static_cast<std::int64_t>(degree) && !is_nan(current); ++k) {
    const double following = next(static_cast<double>(k), current, previous);
    previous = current;
    current = following;
  }
  return current;
}

/// The four kinds differ only in the polynomial of degree 1.
INGOT_HOST_DEVICE inline double chebyshev(double x, double degree, double first) {
  return by_recurrence(degree, first, [=](double, double p, double q) { return 2 * x * p - q; });
}

INGOT_HOST_DEVICE inline double chebyshev_polynomial_t(double x, double degree) {
  return chebyshev(x, degree, x);
}
INGOT_HOST_DEVICE inline double chebyshev_polynomial_u(double x, double degree) {
  return chebyshev(x, degree, 2 * x);
}
INGOT_HOST_DEVICE inline double chebyshev_polynomial_v(double x, double degree) {
  return chebyshev(x, degree, 2 * x - 1);
}
INGOT_HOST_DEVICE inline double chebyshev_polynomial_w(double x, double degree) {
  return chebyshev(x, degree, 2 * x + 1);
}

INGOT_HOST_DEVICE inline double hermite_polynomial_h(double x, double degree) {
  return by_recurrence(degree, 2 * x,
                       [=](double k, double p, double q) { return 2 * (x * p - k * q); });
}

INGOT_HOST_DEVICE inline double hermite_polynomial_he(double x, double degree) {
  return by_recurrence(degree, x, [=](double k, double p, double q) { return x * p - k * q; });
}

INGOT_HOST_DEVICE inline double laguerre_polynomial_l(double x, double degree) {
  return by_recurrence(degree, 1 - x, [=](double k, double p, double q) {
    return ((2 * k + 1 - x) * p - k * q) / (k + 1);
  });
}

INGOT_HOST_DEVICE inline double legendre_polynomial_p(double x, double degree) {
  return by_recurrence(degree, x, [=](double k, double p, double q) {
    return ((2 * k + 1) * x * p - k * q) / (k + 1);
  });
}

}  // namespace ingot::INGOT_ABI::math::special

#endif
