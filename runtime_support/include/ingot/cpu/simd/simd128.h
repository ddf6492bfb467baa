// The vector primitives for WebAssembly; portable.h documents them. Part of target_begin.h.
#define INGOT_TARGET_FEATURES "simd128"
INGOT_BEGIN_FEATURES(INGOT_TARGET_FEATURES)

namespace ingot::INGOT_ABI::simd128 {

constexpr Index kLanes = 4;
/// As many as an engine has on x86-64.
constexpr int kVectorRegisters = 16;

using Vec = float __attribute__((vector_size(16)));
using Mask = std::int32_t __attribute__((vector_size(16)));

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) {
#ifdef __wasm_relaxed_simd__
  return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
  return a * b + c;
#endif
}

/// An engine keeps to the order of the instructions, and spills whatever that leaves no register
/// for.
INGOT_INLINE Vec pin(Vec x) {
#if __clang_major__ >= 21  // Clang 20 crashes on a vector operand.
  __asm__ volatile("" : "+r"(x));
#endif
  return x;
}

INGOT_INLINE Vec pinned_fma(Vec a, Vec b, Vec sum) { return pin(fma(a, b, sum)); }

INGOT_INLINE Vec clamp_min(Vec x, Vec bound) { return __builtin_wasm_pmax_f32x4(x, bound); }
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) { return __builtin_wasm_pmin_f32x4(x, bound); }
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_wasm_sqrt_f32x4(x); }
INGOT_INLINE Vec round(Vec x) { return __builtin_wasm_nearest_f32x4(x); }
INGOT_INLINE Vec floor(Vec x) { return __builtin_wasm_floor_f32x4(x); }
INGOT_INLINE Vec ceil(Vec x) { return __builtin_wasm_ceil_f32x4(x); }
INGOT_INLINE Vec trunc(Vec x) { return __builtin_wasm_trunc_f32x4(x); }

INGOT_INLINE Mask to_integers(Vec x) {
  return __builtin_wasm_trunc_saturate_s_i32x4_f32x4(x < 0x1p31F ? x : Vec{} - 0x1p31F);
}

INGOT_INLINE std::uint32_t lane_bits(Mask mask) { return __builtin_wasm_bitmask_i32x4(mask); }

template <int kCount>
INGOT_INLINE Vec load_repeated(const float* source) {
  return Vec{source[0], source[1 % kCount], source[2 % kCount], source[3 % kCount]};
}

}  // namespace ingot::INGOT_ABI::simd128

namespace ingot::INGOT_ABI::simd128::float64 {

using Vec = double __attribute__((vector_size(16)));

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_wasm_sqrt_f64x2(x); }

}  // namespace ingot::INGOT_ABI::simd128::float64

#include <ingot/cpu/simd/partial_by_lanes.h>
