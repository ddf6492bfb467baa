// Weights in bfloat16, widened for float32 arithmetic.
#ifndef INGOT_TARGET
#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/bf16_weights.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

struct WidenedBf16 : FloatRows {
  static INGOT_INLINE Vec right(const std::byte* line, int vector, int part) {
    const Bits pairs = to_bits(load_raw(line + vector * sizeof(Vec)));
    return from_bits(part == 0 ? pairs << 16 : pairs & 0xffff0000U);
  }
};

}  // namespace

NarrowFormat bf16_weights_format() { return kHalfFormat<WidenedBf16>; }

void gemm_bf16_weights(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, bf16_weights_format(), arguments, epilogue);
}

void convolution_bf16_weights(Context& context, const NarrowConvolution& arguments,
                              Epilogue epilogue) {
  run_narrow_convolution(context, bf16_weights_format(), arguments, epilogue);
}

void lookup_bf16(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kHalfLayout, decode_bf16, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
