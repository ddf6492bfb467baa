// Weights in float16, widened for float32 arithmetic.
#ifndef INGOT_TARGET
#include <ingot/cpu/pair_sums.h>
#include <ingot/cpu/winograd_matrices.h>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/fp16_weights.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/filter_source.h"
#include "cpu/multiply.h"
#include "cpu/narrow_tile.h"
#include "cpu/paired_product.h"
//
#include "cpu/half_winograd.h"
#include "cpu/widened_strip.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

struct WidenedFp16 : FloatRows {
  static INGOT_INLINE Vec right(const std::byte* line, int vector, int part) {
    return load_float16(line + (part * kPanelWidth + vector * kLanes) * 2);
  }
};

Gemm as_paired(const NarrowProduct& product, const float* pair_sums) {
  Gemm gemm{product.m, product.n, product.k};
  gemm.b = static_cast<const float*>(product.b);
  gemm.destination = product.destination;
  gemm.pair_sums = pair_sums;
  return gemm;
}

}  // namespace

void gemm_fp16_weights(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  const NarrowGemm& g = arguments;
  const Gemm paired =
      as_paired({g.m, g.n, g.k, 1, 1, g.b, 0, 0, false, g.destination}, g.pair_sums);
  if (!takes_paired_product(paired))
    return run_narrow_gemm(context, kWidenedFormat<WidenedFp16>, arguments, epilogue);
  const auto in_place = [&](Index row, const PairedPass& pass, float* /*room*/) {
    const float* values = g.a + row * g.a_row_stride + pass.start;
    const Index ahead = min(2, g.m - 1 - row) * g.a_row_stride;
    for (Index j = 0; j < pass.length; j += kPanelWidth) prefetch_line(values + ahead + j);
    return values;
  };
  paired_product(context, paired, in_place, epilogue, /*is_half=*/true);
}

void convolution_fp16_weights(Context& context, const NarrowConvolution& arguments,
                              Epilogue epilogue) {
  if (try_half_winograd<WidenedFp16>(context, arguments, 1, epilogue)) return;
  const Gemm paired = as_paired(product_of(arguments), arguments.pair_sums);
  if (!takes_paired_product(paired))
    return run_narrow_convolution(context, kWidenedFormat<WidenedFp16>, arguments, epilogue);
  const auto patch = [&](Index pixel, const PairedPass& pass, float* room) {
    alignas(RowRun) std::byte runs_room[2 * kMaxRowRuns * sizeof(RowRun)];
    const auto copy = [&](const Patches& one) {
      write_runs(arguments.input + one.origin, one.runs,
                 FloatWriter{reinterpret_cast<std::byte*>(room)});
    };
    for_each_patch(arguments, {0, pixel, 1, pass.start, pass.length, nullptr, runs_room}, copy);
    return room;
  };
  paired_product(context, paired, patch, epilogue, /*is_half=*/true);
}

void lookup_fp16(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kHalfLayout, decode_fp16, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
