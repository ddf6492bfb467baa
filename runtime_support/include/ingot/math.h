// The functions of real numbers that generated loops call, with PyTorch's meanings.
//
// They use the compiler's builtins because every model includes this header, and <cmath> is slow to
// compile. Rarer functions are in the folder math/.
#ifndef INGOT_MATH_H
#define INGOT_MATH_H

#include <ingot/floating_point.h>
#include <ingot/host_device.h>
#include <ingot/scalar.h>

#include <cstdint>
#include <type_traits>

namespace ingot::INGOT_ABI::math {

// nvcc declares the C library's functions in every file, and only those have device forms.
#ifdef __CUDACC__
#define INGOT_LIBM(name) ::name
#else
#define INGOT_LIBM(name) __builtin_##name
#endif

#define INGOT_UNARY(name, builtin)                                                   \
  INGOT_HOST_DEVICE inline float name(float x) { return INGOT_LIBM(builtin##f)(x); } \
  INGOT_HOST_DEVICE inline double name(double x) { return INGOT_LIBM(builtin)(x); }
#define INGOT_BINARY(name)                                                                    \
  INGOT_HOST_DEVICE inline float name(float a, float b) { return INGOT_LIBM(name##f)(a, b); } \
  INGOT_HOST_DEVICE inline double name(double a, double b) { return INGOT_LIBM(name)(a, b); }

INGOT_UNARY(abs, fabs)
INGOT_UNARY(acos, acos)
INGOT_UNARY(acosh, acosh)
INGOT_UNARY(asin, asin)
INGOT_UNARY(asinh, asinh)
INGOT_UNARY(atan, atan)
INGOT_UNARY(atanh, atanh)
INGOT_UNARY(ceil, ceil)
INGOT_UNARY(cos, cos)
INGOT_UNARY(cosh, cosh)
INGOT_UNARY(erf, erf)
INGOT_UNARY(erfc, erfc)
INGOT_UNARY(exp, exp)
INGOT_UNARY(exp2, exp2)
INGOT_UNARY(expm1, expm1)
INGOT_UNARY(floor, floor)
INGOT_UNARY(log, log)
INGOT_UNARY(log10, log10)
INGOT_UNARY(log1p, log1p)
INGOT_UNARY(log2, log2)
INGOT_UNARY(round, rint)  // Ties go to even.
INGOT_UNARY(sin, sin)
INGOT_UNARY(sinh, sinh)
INGOT_UNARY(sqrt, sqrt)
INGOT_UNARY(tan, tan)
INGOT_UNARY(tanh, tanh)
INGOT_UNARY(trunc, trunc)
INGOT_BINARY(atan2)
INGOT_BINARY(copysign)
INGOT_BINARY(fmod)
INGOT_BINARY(hypot)
INGOT_BINARY(nextafter)
INGOT_BINARY(pow)

#undef INGOT_LIBM
#undef INGOT_UNARY
#undef INGOT_BINARY

template <typename T>
using IfInteger = std::enable_if_t<std::is_integral_v<T>, T>;

template <typename T>
INGOT_HOST_DEVICE inline bool is_negative([[maybe_unused]] T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

// Not std::isnan and its kin, whose code the linker may take from a file built with -ffast-math.
INGOT_HOST_DEVICE inline bool is_nan(double x) {
  return x != x;
}  // NOLINT(misc-redundant-expression)
INGOT_HOST_DEVICE inline bool is_infinite(double x) { return abs(x) == __builtin_inf(); }
INGOT_HOST_DEVICE inline bool is_finite(double x) { return abs(x) < __builtin_inf(); }

template <typename Real>
INGOT_HOST_DEVICE inline Real sigmoid(Real x) {
  return 1 / (1 + exp(-x));
}

// Integers wrap around, so the least value is its own negation.

template <typename T>
INGOT_HOST_DEVICE inline IfInteger<T> negate(T x) {
  return static_cast<T>(0 - static_cast<std::uint64_t>(x));
}

template <typename T>
INGOT_HOST_DEVICE inline IfInteger<T> abs(T x) {
  return is_negative(x) ? negate(x) : x;
}

/// A negative exponent gives the true power, rounded towards zero.
template <typename T>
INGOT_HOST_DEVICE inline IfInteger<T> pow(T base, T exponent) {
  if (is_negative(exponent) && abs(base) != 1) return 0;
  std::uint64_t result = 1, factor = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1U) != 0) result *= factor;
    factor *= factor;
  }
  return static_cast<T>(result);
}

// An integer divisor must not be zero. One of -1 is set apart: the least dividend would trap.

template <typename T>
INGOT_HOST_DEVICE inline IfInteger<T> trunc_divide(T a, T b) {
  return is_negative(b) && b == static_cast<T>(-1) ? negate(a) : static_cast<T>(a / b);
}

template <typename T>
INGOT_HOST_DEVICE inline IfInteger<T> fmod(T a, T b) {
  return is_negative(b) && b == static_cast<T>(-1) ? T{0} : static_cast<T>(a % b);
}

/// Python's `%`: the result has the sign of `b`.
template <typename T>
INGOT_HOST_DEVICE inline T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? static_cast<T>(rest + b) : rest;
}

/// Python's `//`. For floats, floor(a / b) would be one too many where the quotient rounds up.
template <typename T>
INGOT_HOST_DEVICE inline T floor_divide(T a, T b) {
  const T rest = fmod(a, b);
  const auto borrow = static_cast<T>(rest != 0 && is_negative(rest) != is_negative(b));
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(trunc_divide(a, b) - borrow);
  } else {
    if (b == 0) return a / b;
    const T quotient = (a - rest) / b - borrow, whole = floor(quotient);
    if (quotient == 0) return copysign(T{0}, a / b);
    return quotient - whole > T{0.5} ? whole + 1 : whole;
  }
}

// A count that is negative, or not below the width, shifts every bit out.

template <typename T>
INGOT_HOST_DEVICE inline T shift_left(T value, T count) {
  if (static_cast<std::uint64_t>(count) >= 8 * sizeof(T)) return 0;
  return static_cast<T>(static_cast<std::uint64_t>(value) << count);
}

template <typename T>
INGOT_HOST_DEVICE inline T shift_right(T value, T count) {
  if (static_cast<std::uint64_t>(count) >= 8 * sizeof(T)) return negate<T>(is_negative(value));
  return static_cast<T>(value >> count);
}

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) <= 2,
                                  std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <typename T>
INGOT_HOST_DEVICE inline BitsOf<T> bits_of(T value) {
  return bit_cast<BitsOf<T>>(value);
}

/// The value that has these bits and the type of the first argument.
template <typename T>
INGOT_HOST_DEVICE inline T with_bits(T /*like*/, BitsOf<T> bits) {
  return bit_cast<T>(bits);
}

/// Half a block of Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2,
/// 3").
INGOT_HOST_DEVICE inline std::uint64_t random_bits(std::uint64_t seed, std::uint64_t draw,
                                                   std::uint64_t position) {
  constexpr std::uint64_t kLow = 0xffffffff;
  std::uint64_t a = position & kLow, b = position >> 32, c = draw & kLow, d = draw >> 32;
  for (std::uint64_t step = 0; step < 10; ++step) {
    const std::uint64_t left = a * 0xd2511f53, right = c * 0xcd9e8d57;
    a = (right >> 32 ^ b ^ (seed + step * 0x9e3779b9)) & kLow;
    b = right & kLow;
    c = (left >> 32 ^ d ^ ((seed >> 32) + step * 0xbb67ae85)) & kLow;
    d = left & kLow;
  }
  return a | b << 32;
}

template <typename Real>
INGOT_HOST_DEVICE inline Real real(Complex<Real> z) {
  return z.real;
}

template <typename Real>
INGOT_HOST_DEVICE inline Real imag(Complex<Real> z) {
  return z.imag;
}

template <typename Real>
INGOT_HOST_DEVICE inline Complex<Real> make_complex(Real real_part, Real imaginary_part) {
  return Complex<Real>(real_part, imaginary_part);
}

}  // namespace ingot::INGOT_ABI::math

#endif
