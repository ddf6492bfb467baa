// Functions of complex numbers, with the standard library's branch cuts, as in PyTorch.
#ifndef INGOT_MATH_COMPLEX_H
#define INGOT_MATH_COMPLEX_H

#include <ingot/math.h>
#include <ingot/scalar.h>

// Thrust, which comes with nvcc, has the same functions for a device.
#ifdef __CUDACC__
#include <thrust/complex.h>
#else
#include <complex>
#endif

namespace ingot::INGOT_ABI::math::complex {

#ifdef __CUDACC__
namespace library = ::thrust;
#else
namespace library = ::std;
#endif

template <typename Real>
INGOT_HOST_DEVICE library::complex<Real> to_standard(Complex<Real> z) {
  return {z.real, z.imag};
}

template <typename Real>
INGOT_HOST_DEVICE Complex<Real> from_standard(library::complex<Real> z) {
  return Complex<Real>(z.real(), z.imag());
}

#define INGOT_STANDARD(name)                              \
  template <typename Real>                                \
  INGOT_HOST_DEVICE Complex<Real> name(Complex<Real> z) { \
    return from_standard(library::name(to_standard(z)));  \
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
INGOT_HOST_DEVICE Complex<Real> pow(Complex<Real> base, Complex<Real> exponent) {
  return from_standard(library::pow(to_standard(base), to_standard(exponent)));
}

template <typename Real>
INGOT_HOST_DEVICE Complex<Real> exp2(Complex<Real> z) {
  return from_standard(library::exp(to_standard(z) * static_cast<Real>(kLn2)));
}

template <typename Real>
INGOT_HOST_DEVICE Complex<Real> log2(Complex<Real> z) {
  return from_standard(library::log(to_standard(z)) / static_cast<Real>(kLn2));
}

/// Near zero, cos y - 1 is best had as -2 sin^2(y / 2).
template <typename Real>
INGOT_HOST_DEVICE Complex<Real> expm1(Complex<Real> z) {
  const Real half_sine = math::sin(z.imag / 2);
  return Complex<Real>(math::expm1(z.real) * math::cos(z.imag) - 2 * half_sine * half_sine,
                       math::exp(z.real) * math::sin(z.imag));
}

/// Near zero, |1 + z|^2 - 1 is had without forming 1 + z.
template <typename Real>
INGOT_HOST_DEVICE Complex<Real> log1p(Complex<Real> z) {
  Complex<Real> result = log(Complex<Real>(z.real + 1, z.imag));
  if (math::hypot(z.real, z.imag) < Real{0.5}) {
    result.real = math::log1p(z.real * (z.real + 2) + z.imag * z.imag) / 2;
  }
  return result;
}

template <typename Real>
INGOT_HOST_DEVICE Complex<Real> sigmoid(Complex<Real> z) {
  return Complex<Real>(1) / (Complex<Real>(1) + exp(-z));
}

}  // namespace ingot::INGOT_ABI::math::complex

#endif
