// Functions of complex numbers, with the standard library's branch cuts, as in PyTorch.
#ifndef INGOT_MATH_COMPLEX_H
#define INGOT_MATH_COMPLEX_H

#include <ingot/scalar.h>

#include <cmath>
#include <complex>

namespace ingot::INGOT_ABI::math::complex {

template <typename Real>
std::complex<Real> to_standard(Complex<Real> z) {
  return {z.real, z.imag};
}

template <typename Real>
Complex<Real> from_standard(std::complex<Real> z) {
  return Complex<Real>(z.real(), z.imag());
}

#define INGOT_STANDARD(name)                         \
  template <typename Real>                           \
  Complex<Real> name(Complex<Real> z) {              \
    return from_standard(std::name(to_standard(z))); \
  }

INGOT_STANDARD(acos)
INGOT_STANDARD(acosh)
INGOT_STANDARD(asin)
INGOT_STANDARD(asinh)
INGOT_STANDARD(atan)
INGOT_STANDARD(atanh)
INGOT_STANDARD(cos)
INGOT_STANDARD(cosh)
INGOT_STANDARD(exp)
INGOT_STANDARD(log)
INGOT_STANDARD(log10)
INGOT_STANDARD(sin)
INGOT_STANDARD(sinh)
INGOT_STANDARD(sqrt)
INGOT_STANDARD(tan)
INGOT_STANDARD(tanh)

#undef INGOT_STANDARD

inline constexpr double kLn2 = 0.693147180559945309;

template <typename Real>
Complex<Real> pow(Complex<Real> base, Complex<Real> exponent) {
  return from_standard(std::pow(to_standard(base), to_standard(exponent)));
}

template <typename Real>
Complex<Real> exp2(Complex<Real> z) {
  return from_standard(std::exp(to_standard(z) * static_cast<Real>(kLn2)));
}

template <typename Real>
Complex<Real> log2(Complex<Real> z) {
  return from_standard(std::log(to_standard(z)) / static_cast<Real>(kLn2));
}

/// Near zero, cos y - 1 is best had as -2 sin^2(y / 2).
template <typename Real>
Complex<Real> expm1(Complex<Real> z) {
  const Real half_sine = std::sin(z.imag / 2);
  return Complex<Real>(std::expm1(z.real) * std::cos(z.imag) - 2 * half_sine * half_sine,
                       std::exp(z.real) * std::sin(z.imag));
}

/// Near zero, |1 + z|^2 - 1 is had without forming 1 + z.
template <typename Real>
Complex<Real> log1p(Complex<Real> z) {
  Complex<Real> result = log(Complex<Real>(z.real + 1, z.imag));
  if (std::hypot(z.real, z.imag) < Real{0.5}) {
    result.real = std::log1p(z.real * (z.real + 2) + z.imag * z.imag) / 2;
  }
  return result;
}

template <typename Real>
Complex<Real> sigmoid(Complex<Real> z) {
  return Complex<Real>(1) / (Complex<Real>(1) + exp(-z));
}

}  // namespace ingot::INGOT_ABI::math::complex

#endif
