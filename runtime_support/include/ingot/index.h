// The integer type of sizes, strides and offsets, and its arithmetic with Python's rounding.
#ifndef INGOT_INDEX_H
#define INGOT_INDEX_H

#include <ingot/host_device.h>
#include <ingot/os/platform.h>
#include <ingot/version.h>

#include <cstdint>
#include <type_traits>

namespace ingot::INGOT_ABI {

/// As wide as a pointer.
#if __SIZEOF_POINTER__ >= 8
using Index = std::int64_t;
constexpr Index kMaxIndex = INT64_MAX;
#else
using Index = int;
constexpr Index kMaxIndex = INT32_MAX;
#endif

constexpr bool fits_index(std::int64_t value) { return static_cast<Index>(value) == value; }
/// For a size that is not negative. No block has kMaxIndex bytes.
constexpr Index saturated(std::int64_t size) {
  return fits_index(size) ? static_cast<Index>(size) : kMaxIndex;
}

// The parentheses keep off the macros of <windows.h>.
INGOT_HOST_DEVICE constexpr Index(min)(Index a, Index b) { return b < a ? b : a; }
INGOT_HOST_DEVICE constexpr Index(max)(Index a, Index b) { return a < b ? b : a; }

template <typename Int>
INGOT_HOST_DEVICE constexpr Int floored_quotient(Int a, Int b) {
  // The instruction would trap for the least integer.
  if (b == -1) return static_cast<Int>(0 - static_cast<std::uint64_t>(a));
  return b == 0 ? 0 : a / b - static_cast<Int>(a % b != 0 && (a < 0) != (b < 0));
}

template <typename Int>
INGOT_HOST_DEVICE constexpr Int floored_remainder(Int a, Int b) {
  if (b == 0) return a;
  const Int rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Rounds towards negative infinity. Sizes of empty tensors can make `b` zero, which gives zero.
INGOT_HOST_DEVICE constexpr Index floor_div(Index a, Index b) { return floored_quotient(a, b); }
/// The remainder of floor_div: it has the sign of `b`.
INGOT_HOST_DEVICE constexpr Index floor_mod(Index a, Index b) { return floored_remainder(a, b); }

INGOT_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
INGOT_HOST_DEVICE constexpr Index round_up(Index a, Index multiple) {
  return ceil_div(a, multiple) * multiple;
}

#if __SIZEOF_POINTER__ < 8
// An integer that is wider than an Index, such as an element of a tensor, keeps its width.
template <typename A, typename B>
using IfEitherIsWide = std::enable_if_t<std::is_integral_v<A> && std::is_integral_v<B> &&
                                            (sizeof(A) > 4 || sizeof(B) > 4),
                                        std::int64_t>;

template <typename A, typename B>
constexpr IfEitherIsWide<A, B>(min)(A a, B b) {
  return b < a ? b : a;
}
template <typename A, typename B>
constexpr IfEitherIsWide<A, B>(max)(A a, B b) {
  return a < b ? b : a;
}
template <typename A, typename B>
constexpr IfEitherIsWide<A, B> floor_div(A a, B b) {
  return floored_quotient<std::int64_t>(a, b);
}
template <typename A, typename B>
constexpr IfEitherIsWide<A, B> floor_mod(A a, B b) {
  return floored_remainder<std::int64_t>(a, b);
}
template <typename A, typename B>
constexpr IfEitherIsWide<A, B> ceil_div(A a, B b) {
  return (a + b - 1) / b;
}
#endif

}  // namespace ingot::INGOT_ABI

#endif
