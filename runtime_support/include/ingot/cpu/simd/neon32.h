// The vector primitives for 32-bit Arm; portable.h documents them. Part of target_begin.h.
//
// This NEON takes subnormal numbers for zero, and has no division, root or rounding. So it does the
// multiply-adds, and GCC leaves other arithmetic on floats to the scalar unit.
#ifndef __ARM_NEON
#define INGOT_TARGET_FEATURES "fpu=neon"
INGOT_BEGIN_FEATURES(INGOT_TARGET_FEATURES)
#endif

namespace ingot::INGOT_ABI::neon32 {

constexpr Index kLanes = 4;
constexpr int kVectorRegisters = 16;

using Vec = float __attribute__((vector_size(16)));
using Mask = std::int32_t __attribute__((vector_size(16)));

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return vmlaq_f32(c, a, b); }

INGOT_INLINE Vec pin(Vec x) {
  __asm__ volatile("" : "+w"(x));
  return x;
}

INGOT_INLINE Vec pinned_fma(Vec a, Vec b, Vec sum) { return pin(fma(a, b, sum)); }

}  // namespace ingot::INGOT_ABI::neon32

namespace ingot::INGOT_ABI::neon32::float64 {

using Vec = double __attribute__((vector_size(16)));

}  // namespace ingot::INGOT_ABI::neon32::float64

#include <ingot/cpu/simd/by_lanes.h>
