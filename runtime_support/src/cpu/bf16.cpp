// Products of bfloat16 weights and inputs that are rounded to bfloat16.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/bf16.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

#if INGOT_TARGET == INGOT_ISA_AVX512
// Assembly spares these two instructions a target region of their own.
struct Bf16Writer {
  std::byte* row;

  INGOT_INLINE void operator()(Index position, Vec value) const {
    float rounded __attribute__((vector_size(32)));
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(value));
    store_raw(row + position * 2, rounded);
  }
};

struct Bf16DotProducts : FloatSums {
  static constexpr int kParts = 1;
  static constexpr Index kRowBytes = kPassDepth * 2 + kLineBytes;

  static INGOT_INLINE Index word(Index step, int /*part*/) { return step * 4; }
  static INGOT_INLINE Vec right(const std::byte* line, int /*vector*/, int /*part*/) {
    return load_raw(line);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
  }
  static void pack_row(const float* values, RowRuns runs, std::byte* packed) {
    write_runs(values, runs, Bf16Writer{packed});
  }
};
#endif

/// Rounds as the instruction does, so that every CPU multiplies the same numbers.
struct RoundedFloatWriter {
  std::byte* row;

  INGOT_INLINE void operator()(Index position, Vec value) const {
    const Bits bits = to_bits(value);
    const Vec rounded = from_bits((bits + 0x7fffU + (bits >> 16 & 1U)) & 0xffff0000U);
    store_raw(row + position * 4, select(is_nan(value), value, rounded));
  }
};

struct WidenedBf16 : FloatRows {
  static INGOT_INLINE Vec right(const std::byte* line, int vector, int part) {
    const Bits pairs = to_bits(load_raw(line + vector * sizeof(Vec)));
    return from_bits(part == 0 ? pairs << 16 : pairs & 0xffff0000U);
  }
  static void pack_row(const float* values, RowRuns runs, std::byte* packed) {
    write_runs(values, runs, RoundedFloatWriter{packed});
  }
};

NarrowFormat bf16_format() {
#if INGOT_TARGET == INGOT_ISA_AVX512
  if (uses_bf16_dot_products(Isa::kAvx512)) return kHalfFormat<Bf16DotProducts>;
#endif
  return kHalfFormat<WidenedBf16>;
}

}  // namespace

void gemm_bf16(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, bf16_format(), arguments, epilogue);
}

void convolution_bf16(Context& context, const NarrowConvolution& arguments, Epilogue epilogue) {
  run_narrow_convolution(context, bf16_format(), arguments, epilogue);
}

void lookup_bf16(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kHalfLayout, decode_bf16, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
