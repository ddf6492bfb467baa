// The integer type of sizes, strides and offsets, and its arithmetic with Python's rounding.
#ifndef INGOT_INDEX_H
#define INGOT_INDEX_H

#include <ingot/host_device.h>
#include <ingot/version.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

using Index = std::int64_t;

// The parentheses keep off the macros of <windows.h>.
INGOT_HOST_DEVICE constexpr Index(min)(Index a, Index b) { return b < a ? b : a; }
INGOT_HOST_DEVICE constexpr Index(max)(Index a, Index b) { return a < b ? b : a; }

/// Rounds towards negative infinity. Sizes of empty tensors can make `b` zero, which gives zero.
INGOT_HOST_DEVICE constexpr Index floor_div(Index a, Index b) {
  if (b == -1) return a == INT64_MIN ? a : -a;  // The instruction would trap.
  return b == 0 ? 0 : a / b - static_cast<Index>(a % b != 0 && (a < 0) != (b < 0));
}

/// The remainder of floor_div: it has the sign of `b`.
INGOT_HOST_DEVICE constexpr Index floor_mod(Index a, Index b) {
  if (b == 0) return a;
  const Index rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INGOT_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
INGOT_HOST_DEVICE constexpr Index round_up(Index a, Index multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace ingot::INGOT_ABI

#endif
