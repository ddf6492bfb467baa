// Vectors of 16-bit floats, widened. Included inside each target region, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

INGOT_INLINE Vec load_float16(const void* source) {
  using Halves = std::uint16_t __attribute__((vector_size(kLanes * 2)));
  Halves halves;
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
  using Halves = std::uint16_t __attribute__((vector_size(kLanes * 2)));
  Halves halves;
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

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
