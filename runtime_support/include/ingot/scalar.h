// The element types that C++17 lacks. Each has the memory layout of its PyTorch namesake.
#ifndef INGOT_SCALAR_H
#define INGOT_SCALAR_H

#include <ingot/host_device.h>
#include <ingot/version.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

template <typename To, typename From>
INGOT_HOST_DEVICE inline To bit_cast(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  To result{};
  __builtin_memcpy(static_cast<void*>(&result), &value, sizeof result);
  return result;
}

/// IEEE binary16, for storage: arithmetic is done in float.
struct Half {
  std::uint16_t bits = 0;

  Half() = default;

  /// Rounds to nearest, ties to even.
  INGOT_HOST_DEVICE explicit Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto word = bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7fffffffU;
    std::uint32_t result = 0;
    if (magnitude >= 0x47800000U) {  // 65536 and above, or NaN.
      result = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {  // Subnormal: adding 0.5 leaves units of 2^-24.
      result = bit_cast<std::uint32_t>(bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      result = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    }
    bits = static_cast<std::uint16_t>(result | (word >> 16 & 0x8000U));
#endif
  }

  INGOT_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    float value = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t result = (magnitude << 13) + 0x38000000U;
    if (magnitude >= 0x7c00U) result += 0x38000000U;
    if (magnitude < 0x400U) {
      result = bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return bit_cast<float>(result | (bits & 0x8000U) << 16);
#endif
  }
};

/// The upper half of a float, for storage.
struct BFloat16 {
  std::uint16_t bits = 0;

  BFloat16() = default;

  /// Rounds to nearest, ties to even.
  INGOT_HOST_DEVICE explicit BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto word = bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits =
        static_cast<std::uint16_t>(is_nan ? 0x7fc0U : (word + 0x7fffU + (word >> 16 & 1U)) >> 16);
#endif
  }

  INGOT_HOST_DEVICE explicit operator float() const {
    return bit_cast<float>(std::uint32_t{bits} << 16);
  }
};

/// Laid out as std::complex, whose header would add a second to every model's build.
template <typename Real>
struct Complex {
  Real real = 0, imag = 0;

  Complex() = default;
  INGOT_HOST_DEVICE explicit constexpr Complex(Real real_part, Real imaginary_part = 0)
      : real(real_part), imag(imaginary_part) {}
  template <typename Other>
  INGOT_HOST_DEVICE explicit constexpr Complex(Complex<Other> other)
      : real(static_cast<Real>(other.real)), imag(static_cast<Real>(other.imag)) {}

  friend INGOT_HOST_DEVICE Complex operator+(Complex a, Complex b) {
    return Complex(a.real + b.real, a.imag + b.imag);
  }
  friend INGOT_HOST_DEVICE Complex operator-(Complex a, Complex b) {
    return Complex(a.real - b.real, a.imag - b.imag);
  }
  friend INGOT_HOST_DEVICE Complex operator-(Complex a) { return Complex(-a.real, -a.imag); }
  friend INGOT_HOST_DEVICE Complex operator*(Complex a, Complex b) {
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real);
  }

  // The rest is always inlined, or the linker might give a model the copy from a file that was
  // built with -ffast-math.

  /// Scales by the larger part of `b`, so that its square cannot overflow.
  [[gnu::always_inline]] friend INGOT_HOST_DEVICE Complex operator/(Complex a, Complex b) {
    const auto magnitude = [](Real part) { return part < 0 ? -part : part; };
    // The squares are +0, whatever the signs.
    if (b.real == 0 && b.imag == 0)
      return Complex(a.real / (b.real * b.real), a.imag / (b.imag * b.imag));
    if (magnitude(b.real) >= magnitude(b.imag)) {
      const Real ratio = b.imag / b.real;
      const Real scale = b.real + b.imag * ratio;
      return Complex((a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale);
    }
    const Real ratio = b.real / b.imag;
    const Real scale = b.imag + b.real * ratio;
    return Complex((a.real * ratio + a.imag) / scale, (a.imag * ratio - a.real) / scale);
  }

  [[gnu::always_inline]] friend INGOT_HOST_DEVICE bool operator==(Complex a, Complex b) {
    return a.real == b.real && a.imag == b.imag;
  }
  [[gnu::always_inline]] friend INGOT_HOST_DEVICE bool operator!=(Complex a, Complex b) {
    return !(a == b);
  }
};

}  // namespace ingot::INGOT_ABI

#endif
