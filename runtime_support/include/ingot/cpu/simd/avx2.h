// The vector primitives for AVX2; portable.h documents them. Part of target_begin.h.
#define INGOT_TARGET_FEATURES "avx2,fma,f16c"
INGOT_BEGIN_FEATURES(INGOT_TARGET_FEATURES)

namespace ingot::INGOT_ABI::avx2 {

constexpr Index kLanes = 8;
constexpr int kVectorRegisters = 16;

using Vec = float __attribute__((vector_size(32)));
using Mask = std::int32_t __attribute__((vector_size(32)));

// Recent versions of Clang have generic builtins in place of these two x86 ones.
#if __has_builtin(__builtin_elementwise_sqrt)
INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return __builtin_elementwise_fma(a, b, c); }
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_elementwise_sqrt(x); }
#else
INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return __builtin_ia32_vfmaddps256(a, b, c); }
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_ia32_sqrtps256(x); }
#endif

// Both instructions return their second operand if either is NaN.
INGOT_INLINE Vec clamp_min(Vec x, Vec bound) { return __builtin_ia32_maxps256(bound, x); }
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) { return __builtin_ia32_minps256(bound, x); }

// The immediate is the rounding direction, plus 8 to leave the inexact flag alone.
INGOT_INLINE Vec round(Vec x) { return __builtin_ia32_roundps256(x, 8); }
INGOT_INLINE Vec floor(Vec x) { return __builtin_ia32_roundps256(x, 9); }
INGOT_INLINE Vec ceil(Vec x) { return __builtin_ia32_roundps256(x, 10); }
INGOT_INLINE Vec trunc(Vec x) { return __builtin_ia32_roundps256(x, 11); }

INGOT_INLINE Mask to_integers(Vec x) { return __builtin_ia32_cvttps2dq256(x); }

INGOT_INLINE std::uint32_t lane_bits(Mask mask) {
  return __builtin_ia32_movmskps256(reinterpret_cast<Vec>(mask));
}

INGOT_INLINE Vec pin(Vec x) {
  __asm__ volatile("" : "+x"(x));
  return x;
}

INGOT_INLINE Vec pinned_fma(Vec a, Vec b, Vec sum) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
}

/// Compilers would build the larger groups from parts.
template <int kCount>
INGOT_INLINE Vec load_repeated(const float* source) {
  const auto& group = *reinterpret_cast<const float (*)[kCount]>(source);
  Vec x;
  if constexpr (kCount == 1) __asm__("vbroadcastss %1, %0" : "=x"(x) : "m"(group));
  if constexpr (kCount == 2) __asm__("vbroadcastsd %1, %0" : "=x"(x) : "m"(group));
  if constexpr (kCount == 4) __asm__("vbroadcastf128 %1, %0" : "=x"(x) : "m"(group));
  if constexpr (kCount == 8) __asm__("vmovups %1, %0" : "=x"(x) : "m"(group));
  return x;
}

INGOT_INLINE Vec load_partial(const float* source, Index count) {
  const Mask wanted = Mask{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<std::int32_t>(count);
  return __builtin_ia32_maskloadps256(reinterpret_cast<const Vec*>(source), wanted);
}

/// In pieces, since the masked store is microcoded on AMD and may alias anything.
INGOT_INLINE void store_partial(float* target, Vec value, Index count) {
  typedef float Half __attribute__((vector_size(16), aligned(4)));  // NOLINT(modernize-use-using)
  Half half = __builtin_shufflevector(value, value, 0, 1, 2, 3);
  if ((count & 4) != 0) {
    *reinterpret_cast<Half*>(target) = half;
    half = __builtin_shufflevector(value, value, 4, 5, 6, 7);
    target += 4;
  }
  if ((count & 2) != 0) {
    target[0] = half[0];
    target[1] = half[1];
    half = __builtin_shufflevector(half, half, 2, 3, 2, 3);
    target += 2;
  }
  if ((count & 1) != 0) target[0] = half[0];
}

}  // namespace ingot::INGOT_ABI::avx2

namespace ingot::INGOT_ABI::avx2::float64 {

using Vec = double __attribute__((vector_size(32)));

#if __has_builtin(__builtin_elementwise_sqrt)
INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return __builtin_elementwise_fma(a, b, c); }
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_elementwise_sqrt(x); }
#else
INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return __builtin_ia32_vfmaddpd256(a, b, c); }
INGOT_INLINE Vec sqrt(Vec x) { return __builtin_ia32_sqrtpd256(x); }
#endif

}  // namespace ingot::INGOT_ABI::avx2::float64
