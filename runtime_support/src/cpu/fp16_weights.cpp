// Weights in float16, widened for float32 arithmetic.
#ifndef INGOT_TARGET
#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/fp16_weights.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

struct WidenedFp16 : FloatRows {
  static INGOT_INLINE Vec right(const std::byte* line, int vector, int part) {
    using Halves = std::uint16_t __attribute__((vector_size(kLanes * 2)));
    Halves halves;
    __builtin_memcpy(&halves, line + (part * kPanelWidth + vector * kLanes) * 2, sizeof halves);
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
    const Vec normal =
        select(magnitude >= 0x7c00, from_bits(moved + 0x38000000U), from_bits(moved));
    const Vec subnormal = __builtin_convertvector(magnitude, Vec) * 0x1p-24F;
    return from_bits(to_bits(select(magnitude < 0x400, subnormal, normal)) | (bits & 0x8000) << 16);
#endif
  }
};

}  // namespace

void gemm_fp16_weights(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, kHalfFormat<WidenedFp16>, arguments, epilogue);
}

void convolution_fp16_weights(Context& context, const NarrowConvolution& arguments,
                              Epilogue epilogue) {
  run_narrow_convolution(context, kHalfFormat<WidenedFp16>, arguments, epilogue);
}

void lookup_fp16(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kHalfLayout, decode_fp16, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
