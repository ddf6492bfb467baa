// Vectors of Half or BFloat16, as the floats that equal them. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

using HalfBits = std::uint16_t __attribute__((vector_size(kLanes * 2)));

INGOT_INLINE Vec load_float16(const void* source) {
  HalfBits halves;
  __builtin_memcpy(&halves, source, sizeof halves);
#if INGOT_TARGET == INGOT_ISA_AVX512
  Vec wide;
  __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(halves));
  return wide;
#elif INGOT_TARGET == INGOT_ISA_AVX2
  using Signed = std::int16_t __attribute__((vector_size(16)));
  Vec wide;
  __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "x"(reinterpret_cast<Signed>(halves)));
  return wide;
#elif INGOT_TARGET == INGOT_ISA_NEON
  return vcvt_f32_f16(vreinterpret_f16_u16(halves));
#else
  const Bits bits = __builtin_convertvector(halves, Bits);
  const auto magnitude = reinterpret_cast<Mask>(bits & 0x7fff);
  const Bits moved = ((bits & 0x7fff) << 13) + 0x38000000U;
  const Vec normal = select(magnitude >= 0x7c00, from_bits(moved + 0x38000000U), from_bits(moved));
  const Vec subnormal = __builtin_convertvector(magnitude, Vec) * 0x1p-24F;
  return from_bits(to_bits(select(magnitude < 0x400, subnormal, normal)) | (bits & 0x8000) << 16);
#endif
}

INGOT_INLINE Vec load_bfloat16(const void* source) {
  HalfBits halves;
  __builtin_memcpy(&halves, source, sizeof halves);
#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
  // GCC 12 would widen each half of the vector by itself.
  Bits words;
  __asm__("vpmovzxwd %1, %0" : "=v"(words) : "vm"(halves));
  return from_bits(words << 16);
#else
  return from_bits(__builtin_convertvector(halves, Bits) << 16);
#endif
}

/// Rounds to nearest, ties to even.
INGOT_INLINE void store_float16(void* target, Vec x) {
  HalfBits halves;
#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
  __asm__("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(x));
#elif INGOT_TARGET == INGOT_ISA_NEON
  halves = vreinterpret_u16_f16(vcvt_f16_f32(x));
#else
  const Bits magnitude = to_bits(abs(x));
  const Bits normal = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  const Bits finite = abs(x) < 0x1p-14F ? to_bits(abs(x) + 0.5F) - 0x3f000000U : normal;
  const Bits beyond = is_nan(x) ? Bits{} + 0x7e00U : Bits{} + 0x7c00U;
  const Bits bits = (abs(x) < 65536.0F ? finite : beyond) | (to_bits(x) >> 16 & 0x8000U);
  halves = __builtin_convertvector(bits, HalfBits);
#endif
  __builtin_memcpy(target, &halves, sizeof halves);
}

INGOT_INLINE Vec round_to_bfloat16(Vec x) {
  const Bits bits = to_bits(x) + 0x7fffU + (to_bits(x) >> 16 & 1U);
  return select(is_nan(x), broadcast(__builtin_nanf("")), from_bits(bits & 0xffff0000U));
}

/// What storing and loading `x` would leave of it.
template <typename Narrow>
INGOT_INLINE Vec round_to(Vec x) {
  if constexpr (std::is_same_v<Narrow, BFloat16>) return round_to_bfloat16(x);
  HalfBits halves;
  store_float16(&halves, x);
  return load_float16(&halves);
}

template <typename Narrow>
INGOT_INLINE Vec load_halves(const Narrow* source, Index count = kLanes) {
  constexpr bool kIsHalf = std::is_same_v<Narrow, Half>;
  if (__builtin_expect(count >= kLanes, 1))
    return kIsHalf ? load_float16(source) : load_bfloat16(source);
  const auto padded = load_leading<HalfBits>(source, count);
  return kIsHalf ? load_float16(&padded) : load_bfloat16(&padded);
}

template <typename Narrow>
INGOT_INLINE void store_halves(Narrow* target, Vec value, Index count = kLanes) {
  HalfBits halves;
  if constexpr (std::is_same_v<Narrow, Half>) {
    store_float16(&halves, value);
  } else {
    halves = __builtin_convertvector(to_bits(round_to_bfloat16(value)) >> 16, HalfBits);
  }
  if (__builtin_expect(count >= kLanes, 1)) {
    __builtin_memcpy(static_cast<void*>(target), &halves, sizeof halves);
  } else {
    store_leading(target, halves, count);
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
