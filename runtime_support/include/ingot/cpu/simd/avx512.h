// The vector primitives for AVX-512; portable.h documents them. Part of target_begin.h.
#if defined(__clang__) && __clang_major__ >= 18 && __clang_major__ <= 20 && \
    !defined(__apple_build_version__)
// These have a feature for the full width, which a driver may have turned off.
#define INGOT_TARGET_FEATURES "avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq,evex512"
#else
#define INGOT_TARGET_FEATURES "avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq"
#endif
INGOT_BEGIN_FEATURES(INGOT_TARGET_FEATURES)

namespace ingot::INGOT_ABI::avx512 {

constexpr Index kLanes = 16;
constexpr int kVectorRegisters = 32;

using Vec = float __attribute__((vector_size(64)));
using Mask = std::int32_t __attribute__((vector_size(64)));

// The last two operands of most builtins. GCC declares the mask signed for some of them.
constexpr std::int16_t kEveryLane = -1;
constexpr int kCurrentRounding = 4;

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) {
  return __builtin_ia32_vfmaddps512_mask(a, b, c, kEveryLane, kCurrentRounding);
}

// Both comparisons return their second operand if either is NaN.
#ifdef __clang__
INGOT_INLINE Vec clamp_min(Vec x, Vec bound) {
  return __builtin_ia32_maxps512(bound, x, kCurrentRounding);
}
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) {
  return __builtin_ia32_minps512(bound, x, kCurrentRounding);
}
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_ia32_sqrtps512(x, kCurrentRounding); }
#else
INGOT_INLINE Vec clamp_min(Vec x, Vec bound) {
  return __builtin_ia32_maxps512_mask(bound, x, x, kEveryLane, kCurrentRounding);
}
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) {
  return __builtin_ia32_minps512_mask(bound, x, x, kEveryLane, kCurrentRounding);
}
INGOT_INLINE Vec sqrt(Vec x) {
  return __builtin_ia32_sqrtps512_mask(x, x, kEveryLane, kCurrentRounding);
}
#endif

// The immediate is the rounding direction, plus 8 to leave the inexact flag alone.
INGOT_INLINE Vec round(Vec x) {
  return __builtin_ia32_rndscaleps_mask(x, 8, x, kEveryLane, kCurrentRounding);
}
INGOT_INLINE Vec floor(Vec x) {
  return __builtin_ia32_rndscaleps_mask(x, 9, x, kEveryLane, kCurrentRounding);
}
INGOT_INLINE Vec ceil(Vec x) {
  return __builtin_ia32_rndscaleps_mask(x, 10, x, kEveryLane, kCurrentRounding);
}
INGOT_INLINE Vec trunc(Vec x) {
  return __builtin_ia32_rndscaleps_mask(x, 11, x, kEveryLane, kCurrentRounding);
}

INGOT_INLINE Mask to_integers(Vec x) {
  return __builtin_ia32_cvttps2dq512_mask(x, Mask{}, kEveryLane, kCurrentRounding);
}

INGOT_INLINE std::uint32_t lane_bits(Mask mask) { return __builtin_ia32_cvtd2mask512(mask); }

INGOT_INLINE Vec pin(Vec x) {
  __asm__ volatile("" : "+v"(x));
  return x;
}

INGOT_INLINE Vec pinned_fma(Vec a, Vec b, Vec sum) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

/// Compilers would build the larger groups from parts.
template <int kCount>
INGOT_INLINE Vec load_repeated(const float* source) {
  const auto& group = *reinterpret_cast<const float (*)[kCount]>(source);
  Vec x;
  if constexpr (kCount == 1) __asm__("vbroadcastss %1, %0" : "=v"(x) : "m"(group));
  if constexpr (kCount == 2) __asm__("vbroadcastsd %1, %0" : "=v"(x) : "m"(group));
  if constexpr (kCount == 4) __asm__("vbroadcastf32x4 %1, %0" : "=v"(x) : "m"(group));
  if constexpr (kCount == 8) __asm__("vbroadcastf32x8 %1, %0" : "=v"(x) : "m"(group));
  if constexpr (kCount == 16) __asm__("vmovups %1, %0" : "=v"(x) : "m"(group));
  return x;
}

INGOT_INLINE Vec load_partial(const float* source, Index count) {
  return __builtin_ia32_loadups512_mask(source, Vec{}, (1U << count) - 1);
}

INGOT_INLINE void store_partial(float* target, Vec value, Index count) {
  __builtin_ia32_storeups512_mask(target, value, (1U << count) - 1);
}

}  // namespace ingot::INGOT_ABI::avx512

namespace ingot::INGOT_ABI::avx512::float64 {

using Vec = double __attribute__((vector_size(64)));

INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) {
  return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, kCurrentRounding);
}

#ifdef __clang__
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_ia32_sqrtpd512(x, kCurrentRounding); }
#else
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_ia32_sqrtpd512_mask(x, x, -1, kCurrentRounding); }
#endif

}  // namespace ingot::INGOT_ABI::avx512::float64
