// Products of 8-bit weights and inputs that are quantized to 8 bits on the way.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/int8.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"
//
#include "cpu/int8_arithmetic.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

constexpr int kBlockVectors = kDepthBlock / kLanes;

/// The Walsh-Hadamard transform across the lanes of a vector.
template <int kDistance = 1>
INGOT_INLINE Vec transform_lanes(Vec x) {
  if constexpr (kDistance == kLanes) {
    return x;
  } else {
    const Mask is_second = (lane_numbers(LaneSequence{}) & kDistance) != 0;
    const Vec signs = select(is_second, broadcast(-1), broadcast(1));
    return transform_lanes<2 * kDistance>(fma(x, signs, swap_lanes<kDistance>(x, LaneSequence{})));
  }
}

INGOT_INLINE Mask larger_words(Mask a, Mask b) { return a > b ? a : b; }

/// Rotates `length` floats, a multiple of kDepthBlock. Returns the largest magnitude of the result,
/// or NaN if any is not finite.
INGOT_INLINE float rotate_row(const float* values, Index length, float* rotated) {
  Mask largest{};  // As integers, magnitudes keep their order and NaN comes last.
  for (Index depth = 0; depth < length; depth += kDepthBlock) {
    Vec block[kBlockVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kBlockVectors; ++i) {
      const Vec factors = load(kRotationFactors.values + i * kLanes);
      block[i] = transform_lanes(pin(load(values + depth + i * kLanes) * factors));
    }
#pragma GCC unroll 4
    for (int distance = 1; distance < kBlockVectors; distance *= 2) {
#pragma GCC unroll 16
      for (int i = 0; i < kBlockVectors; ++i) {
        if ((i & distance) != 0) continue;
        const Vec other = block[i + distance];
        block[i + distance] = block[i] - other;
        block[i] += other;
      }
    }
    Mask in_block{};
#pragma GCC unroll 16
    for (int i = 0; i < kBlockVectors; ++i) {
      store(rotated + depth + i * kLanes, block[i]);
      in_block = larger_words(in_block, reinterpret_cast<Mask>(abs(block[i])));
    }
    largest = larger_words(largest, in_block);
  }
  const Vec magnitudes = reinterpret_cast<Vec>(largest);
  return fold_lanes<LaneFold::kMaximumOfNumbers>(magnitudes) + reduce_sum(magnitudes * 0.0F);
}

template <typename Steps>
void quantize_row(const float* values, RowRuns runs, std::byte* packed) {
  alignas(64) float rotated[kInt8PassDepth + kDepthBlock + kLanes];
  const float* source = rotated;
  Index length = 0;
  if (runs.count == 1 && runs.first->offset != RowRun::kPadding &&
      runs.first->count % kDepthBlock == 0) {
    source = values + runs.first->offset;
    length = runs.first->count;
  } else {
    const Index end = write_runs(values, runs, FloatWriter{reinterpret_cast<std::byte*>(rotated)});
    length = round_up(end, kDepthBlock);
    for (Index i = end; i < length; i += kLanes) store(rotated + i, Vec{});
  }
  const float largest = rotate_row(source, length, rotated);
  const Vec inverse = broadcast(127 / (largest > 0x1p-120F ? largest : 0x1p-120F));
#pragma GCC unroll 4
  for (Index i = 0; i < length; i += kLanes) {
    // The sum rounds to a whole number, whose low byte is the result.
    const Vec shifted = fma(load(rotated + i), inverse, broadcast(0x1.8p23F));
    store_raw(packed + i, low_bytes(reinterpret_cast<Mask>(shifted), LaneSequence{}));
  }
  spread_row<Steps>(packed, length, Bits{});
  store_raw(packed + Steps::kScale, largest * (1.0F / 127));
}

template <typename Steps>
constexpr NarrowFormat kInt8Format{
    kInt8Layout,     kInt8PassDepth,      Steps::kRowBytes,
    kNarrowTileRows, quantize_row<Steps>, multiply_narrow_strip<Int8Arithmetic<Steps> >};

}  // namespace

NarrowFormat int8_format() {
  if (has_int8_dot_products()) return kInt8Format<DotProductSteps>;
  return kInt8Format<PlainSteps>;
}

void gemm_int8(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, int8_format(), arguments, epilogue);
}

void convolution_int8(Context& context, const NarrowConvolution& arguments, Epilogue epilogue) {
  run_narrow_convolution(context, int8_format(), arguments, epilogue);
}

void lookup_int8(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kInt8Layout, decode_int8, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
