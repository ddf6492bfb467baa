// What linear algebra asks of an element, whether it is real or complex.
#ifndef INGOT_REAL_OR_COMPLEX_H
#define INGOT_REAL_OR_COMPLEX_H

#include <ingot/math.h>
#include <ingot/scalar.h>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

template <typename Real>
INGOT_HOST_DEVICE Real real_part(Real x) {
  return x;
}
template <typename Real>
INGOT_HOST_DEVICE Real real_part(Complex<Real> z) {
  return z.real;
}

template <typename Real>
INGOT_HOST_DEVICE Real conjugate(Real x) {
  return x;
}
template <typename Real>
INGOT_HOST_DEVICE Complex<Real> conjugate(Complex<Real> z) {
  return Complex<Real>(z.real, -z.imag);
}

/// What LAPACK chooses pivots by.
template <typename Real>
INGOT_HOST_DEVICE Real pivot_size(Real x) {
  return math::abs(x);
}
template <typename Real>
INGOT_HOST_DEVICE Real pivot_size(Complex<Real> z) {
  return math::abs(z.real) + math::abs(z.imag);
}

template <typename T>
using RealOf = decltype(real_part(T{}));

template <typename T>
INGOT_HOST_DEVICE double squared_size(T x) {
  const double real = real_part(x), imaginary = pivot_size(x - T(real_part(x)));
  return real * real + imaginary * imaginary;
}

}  // namespace linear_algebra
}  // namespace ingot::INGOT_ABI

#endif
