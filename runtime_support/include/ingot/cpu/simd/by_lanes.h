// The primitives that a set without instructions for them takes in plain C++. Part of
// target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// A NaN in `x` propagates; `bound` is never NaN.
INGOT_INLINE Vec clamp_min(Vec x, Vec bound) { return bound > x ? bound : x; }
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) { return bound < x ? bound : x; }

INGOT_INLINE Vec sqrt(Vec x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

/// Rounds halves to even.
INGOT_INLINE Vec round(Vec x) {
  const Mask sign = reinterpret_cast<Mask>(x) & INT32_MIN;
  const Vec magnitude = reinterpret_cast<Vec>(reinterpret_cast<Mask>(x) ^ sign);
  // Floats from 2^23 up have no fraction, so adding that much rounds it away.
  const Vec rounded = magnitude < 0x1p23F ? magnitude + 0x1p23F - 0x1p23F : magnitude;
  return reinterpret_cast<Vec>(reinterpret_cast<Mask>(rounded) | sign);
}

INGOT_INLINE Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

INGOT_INLINE Vec ceil(Vec x) { return -floor(-x); }
INGOT_INLINE Vec trunc(Vec x) { return x < 0.0F ? ceil(x) : floor(x); }

/// Rounds towards zero. What does not fit gives INT32_MIN, as in to_integer.
INGOT_INLINE Mask to_integers(Vec x) {
  const Mask fits = (x > -0x1p31F) & (x < 0x1p31F);
  return __builtin_convertvector(fits ? x : Vec{} - 0x1p31F, Mask);
}

/// Bit i says whether lane i is true.
INGOT_INLINE std::uint32_t lane_bits(Mask mask) {
  std::uint32_t bits = 0;
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask[lane] & 1 << lane;
  return bits;
}

/// Fills the lanes with the same kCount floats over and over. It is a power of two.
template <int kCount>
INGOT_INLINE Vec load_repeated(const float* source) {
  Vec result;
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = source[lane % kCount];
  return result;
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE::float64 {

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }

INGOT_INLINE Vec sqrt(Vec x) {
  for (int lane = 0; lane < kLanes / 2; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE::float64

#include <ingot/cpu/simd/partial_by_lanes.h>
