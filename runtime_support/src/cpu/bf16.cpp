// Products of bfloat16 weights and inputs that are rounded to bfloat16.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>
#include <ingot/cpu/winograd_matrices.h>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/bf16.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/filter_source.h"
#include "cpu/multiply.h"
#include "cpu/narrow_tile.h"
//
#include "cpu/arm_matrices.h"
#include "cpu/half_winograd.h"
#include "cpu/widened_strip.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// Rounds as x86's instruction does, so that every CPU multiplies the same numbers.
INGOT_INLINE Vec round_to_bf16(Vec value) {
  const Bits bits = to_bits(value);
  const Vec rounded = from_bits((bits + 0x7fffU + (bits >> 16 & 1U)) & 0xffff0000U);
  return select(is_nan(value), broadcast(__builtin_nanf("")), rounded);
}

#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_NEON
// Assembly spares these instructions a target region of their own.
struct Bf16Writer {
  std::byte* row;

  INGOT_INLINE void operator()(Index position, Vec value) const {
#if INGOT_TARGET == INGOT_ISA_AVX512
    float rounded __attribute__((vector_size(32)));
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(value));
    store_raw(row + position * 2, rounded);
#else
    store_raw(row + position * 2, vshrn_n_u32(to_bits(round_to_bf16(value)), 16));
#endif
  }
};

struct Bf16DotProducts : FloatSums {
  static constexpr int kParts = 1;
  static constexpr Index kRowBytes = kPassDepth * 2 + kLineBytes;

  static INGOT_INLINE Index word(Index step, int /*part*/) { return step * 4; }
  static INGOT_INLINE Vec right(const std::byte* line, int vector, int /*part*/) {
    return load_raw(line + vector * sizeof(Vec));
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
#if INGOT_TARGET == INGOT_ISA_AVX512
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
#else
    return add_by_instruction<kBfdot>(sum, left, right);
#endif
  }
  static void pack_row(const NarrowFormat& /*format*/, const float* values, RowRuns runs,
                       std::byte* packed) {
    write_runs(values, runs, Bf16Writer{packed});
  }
};
#endif

struct RoundedFloatWriter {
  std::byte* row;

  INGOT_INLINE void operator()(Index position, Vec value) const {
    store_raw(row + position * 4, round_to_bf16(value));
  }
};

void pack_rounded_row(const NarrowFormat& /*format*/, const float* values, RowRuns runs,
                      std::byte* packed) {
  write_runs(values, runs, RoundedFloatWriter{packed});
}

struct WidenedBf16 : FloatRows {
  static INGOT_INLINE Vec right(const std::byte* line, int vector, int part) {
    const Bits pairs = to_bits(load_raw(line + vector * sizeof(Vec)));
    return from_bits(part == 0 ? pairs << 16 : pairs & 0xffff0000U);
  }
};

bool takes_bf16_dot_products(bool keeps_input) {
  return !keeps_input &&
         uses_bf16_dot_products(static_cast<Isa>(INGOT_TARGET - INGOT_ISA_PORTABLE));
}

NarrowFormat bf16_format(bool keeps_input) {
  NarrowFormat format = kWidenedFormat<WidenedBf16>;
  if (!keeps_input) format.pack_row = pack_rounded_row;
  if (!takes_bf16_dot_products(keeps_input)) return format;
#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_NEON
  format = kHalfFormat<Bf16DotProducts>;
#endif
#if INGOT_TARGET == INGOT_ISA_NEON
  format.multiply = multiply_matrix_strip<Bf16DotProducts, kBfmmla>;
#endif
  return format;
}

}  // namespace

void gemm_bf16(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, bf16_format(arguments.keeps_input), arguments, epilogue);
}

void convolution_bf16(Context& context, const NarrowConvolution& arguments, Epilogue epilogue) {
  const Index speed = takes_bf16_dot_products(arguments.keeps_input) ? 2 : 1;
  if (try_half_winograd<WidenedBf16>(context, arguments, speed, epilogue)) return;
  run_narrow_convolution(context, bf16_format(arguments.keeps_input), arguments, epilogue);
}

void lookup_bf16(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kHalfLayout, decode_bf16, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
