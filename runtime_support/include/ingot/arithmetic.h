// Scalar arithmetic whose C++ spelling would be undefined, or would differ from PyTorch's.
#ifndef INGOT_ARITHMETIC_H
#define INGOT_ARITHMETIC_H

#include <ingot/floating_point.h>
#include <ingot/host_device.h>
#include <ingot/scalar.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

constexpr float kInfinity = __builtin_inff();
constexpr float kNan = __builtin_nanf("");

template <typename Int>
INGOT_HOST_DEVICE constexpr Int wrapping_add(Int a, Int b) {
  return static_cast<Int>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

template <typename Int>
INGOT_HOST_DEVICE constexpr Int wrapping_subtract(Int a, Int b) {
  return static_cast<Int>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

template <typename Int>
INGOT_HOST_DEVICE constexpr Int wrapping_multiply(Int a, Int b) {
  return static_cast<Int>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

/// a * b, rounded by itself. nvcc has no pragma to keep it from fusing with a sum.
template <typename Real>
INGOT_HOST_DEVICE inline Real times(Real a, Real b) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Real) == sizeof(float)) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  return a * b;
#endif
}

/// NaN if either is.
template <typename Number>
INGOT_HOST_DEVICE constexpr Number lesser(Number a, Number b) {
  return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

template <typename Number>
INGOT_HOST_DEVICE constexpr Number greater(Number a, Number b) {
  return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

/// Rounds towards zero. What does not fit gives what PyTorch gives on x86-64, on every machine.
template <typename Int, typename Real>
INGOT_HOST_DEVICE constexpr Int to_integer(Real value) {
  constexpr bool kIsSigned = static_cast<Int>(-1) < 0;
  if constexpr (kIsSigned && sizeof(Int) <= 4) {
    const bool fits = value >= Real{-0x1p31} && value < Real{0x1p31};
    return static_cast<Int>(fits ? static_cast<std::int32_t>(value) : INT32_MIN);
  } else {
    if (!kIsSigned && value >= Real{0x1p63} && value < Real{0x1p64}) {
      return static_cast<Int>(static_cast<std::uint64_t>(value));
    }
    const bool fits = value >= Real{-0x1p63} && value < Real{0x1p63};
    return static_cast<Int>(fits ? static_cast<std::int64_t>(value) : INT64_MIN);
  }
}

}  // namespace ingot::INGOT_ABI

#endif
