// The vector primitives for 64-bit Arm; portable.h documents them. Part of target_begin.h.
namespace ingot::INGOT_ABI::neon {

constexpr Index kLanes = 4;
constexpr int kVectorRegisters = 32;

using Vec = float __attribute__((vector_size(16)));
using Mask = std::int32_t __attribute__((vector_size(16)));

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
INGOT_INLINE Vec clamp_min(Vec x, Vec bound) { return vmaxq_f32(x, bound); }
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) { return vminq_f32(x, bound); }
INGOT_INLINE Vec sqrt(Vec x) { return vsqrtq_f32(x); }
INGOT_INLINE Vec round(Vec x) { return vrndnq_f32(x); }
INGOT_INLINE Vec floor(Vec x) { return vrndmq_f32(x); }
INGOT_INLINE Vec ceil(Vec x) { return vrndpq_f32(x); }
INGOT_INLINE Vec trunc(Vec x) { return vrndq_f32(x); }

INGOT_INLINE Mask to_integers(Vec x) { return vcvtq_s32_f32(x < 0x1p31F ? x : Vec{} - 0x1p31F); }

INGOT_INLINE std::uint32_t lane_bits(Mask mask) { return vaddvq_s32(mask & Mask{1, 2, 4, 8}); }

INGOT_INLINE Vec pin(Vec x) {
  __asm__ volatile("" : "+w"(x));
  return x;
}

INGOT_INLINE Vec pinned_fma(Vec a, Vec b, Vec sum) { return pin(fma(a, b, sum)); }

template <int kCount>
INGOT_INLINE Vec load_repeated(const float* source) {
  if constexpr (kCount == 1) return vld1q_dup_f32(source);
  if constexpr (kCount == 2) return vcombine_f32(vld1_f32(source), vld1_f32(source));
  return vld1q_f32(source);
}

}  // namespace ingot::INGOT_ABI::neon

namespace ingot::INGOT_ABI::neon::float64 {

using Vec = double __attribute__((vector_size(16)));

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f64(c, a, b); }
INGOT_INLINE Vec sqrt(Vec x) { return vsqrtq_f64(x); }

}  // namespace ingot::INGOT_ABI::neon::float64

#include <ingot/cpu/simd/partial_by_lanes.h>
