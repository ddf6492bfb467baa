// Products of 8-bit weights and inputs that are quantized to 8 bits on the way.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/int8.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"
//
#include "cpu/arm_matrices.h"
//
#include "cpu/int8_arithmetic.h"
#include "cpu/integer_winograd.h"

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

/// The largest sums and norms that the halves of a row's words would have.
struct RowExtremes {
  Vec pairs{}, energies{};

  INGOT_INLINE void add(const Vec (&block)[kBlockVectors]) {
    constexpr int kRunVectors = kShortSumDepth / kLanes;
#pragma GCC unroll 2
    for (int run = 0; run < kBlockVectors; run += kRunVectors) {
      Vec energy{};
#pragma GCC unroll 8
      for (int i = run; i < run + kRunVectors; ++i) {
        pairs = clamp_min(pairs, abs(block[i] + swap_lanes<1>(block[i], LaneSequence{})));
        energy = fma(block[i], block[i], energy);
      }
      energy += swap_lanes<1>(energy, LaneSequence{});
      if constexpr (kLanes > 4) energy += swap_lanes<4>(energy, LaneSequence{});
      if constexpr (kLanes > 8) energy += swap_lanes<8>(energy, LaneSequence{});
      energies = clamp_min(energies, energy);
    }
  }

  /// What may become 127. Rounding adds up to 1 to a sum, and up to 2 to a norm.
  INGOT_INLINE float limit(float largest) const {
    constexpr float kPerNorm = 127.0F / (kMaxInputNorm - 2.01F);
    // Squares would leave the range of floats, so the worst is assumed.
    if (!(largest > 0x1p-50F && largest < 0x1p50F)) return largest * (4 * kPerNorm);
    return fold_lanes<LaneFold::kMaximumOfNumbers>(
        clamp_min(clamp_min(pairs, sqrt(energies) * kPerNorm), broadcast(largest)));
  }
};

/// Rotates `length` floats, a multiple of kDepthBlock. Returns the magnitude that is to become 127,
/// or NaN if any is not finite.
template <bool kBounded>
INGOT_INLINE float rotate_row(const float* values, Index length, float* rotated) {
  Mask largest{};  // As integers, magnitudes keep their order and NaN comes last.
  RowExtremes extremes;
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
    if constexpr (kBounded) extremes.add(block);
  }
  const Vec magnitudes = reinterpret_cast<Vec>(largest);
  const float found =
      fold_lanes<LaneFold::kMaximumOfNumbers>(magnitudes) + reduce_sum(magnitudes * 0.0F);
  return kBounded ? extremes.limit(found) : found;
}

/// Writes `length` values, a multiple of kDepthBlock, as signed bytes. Returns what one is worth.
INGOT_INLINE float round_to_bytes(const float* values, Index length, float limit,
                                  std::byte* bytes) {
  const Vec inverse = broadcast(127 / (limit > 0x1p-120F ? limit : 0x1p-120F));
  for (Index i = 0; i < length; i += 4 * kLanes) {
    Vec scaled[4];
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) scaled[j] = load(values + i + j * kLanes) * inverse;
    store_raw(bytes + i, nearest_bytes(scaled));
  }
  return limit * (1.0F / 127);
}

/// Gives each run of a row what cancels the bias of the weights in its short sums.
template <typename Steps>
INGOT_INLINE void add_run_starts(std::byte* row, Index length) {
  for (Index depth = 0; depth < length; depth += sizeof(Vec)) {
    Vec sums = Steps::add_product(Vec{}, load_raw(row + depth), from_bits(Bits{} + 0x80808080U));
    sums = add_halves(sums, swap_lanes<1>(sums, LaneSequence{}));
    sums = add_halves(sums, swap_lanes<2>(sums, LaneSequence{}));
    sums = add_halves(sums, swap_lanes<4 % kLanes>(sums, LaneSequence{}));
    const Bits starts =
        to_bits(add_halves(from_bits(~to_bits(sums)), from_bits(Bits{} + 0x10001U)));
#pragma GCC unroll 2
    for (int lane = 0; lane < kLanes; lane += Steps::kRunLines)
      store_raw(row + Steps::kRunStarts + depth / Steps::kRunLines + lane / 2, starts[lane]);
  }
}

template <typename Steps>
void quantize_row(const NarrowFormat& /*format*/, const float* values, RowRuns runs,
                  std::byte* packed) {
  constexpr bool kBounded = Steps::kRunLines > 0;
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
  const float limit = rotate_row<kBounded>(source, length, rotated);
  store_raw(packed + Steps::kScale, round_to_bytes(rotated, length, limit, packed));
  spread_row<std::conditional_t<kBounded, BytePairSteps, Steps> >(packed, length, Bits{});
  if constexpr (kBounded) add_run_starts<Steps>(packed, length);
}

void multiply_bounded_rows(const NarrowStrip& strip) {
  bool suits = true;
  for (Index panel = 0; panel < strip.panels; ++panel)
    suits = suits && suits_short_sums(strip.scales + panel * strip.panel_bytes);
  if (suits) return multiply_narrow_strip<Int8Arithmetic<ShortSumSteps> >(strip);
  multiply_narrow_strip<Int8Arithmetic<BytePairSteps> >(strip);
}

/// Rotates and rounds the pixels of one tile, which share a step.
float quantize_tile(const NarrowConvolution& convolution, ByteTile& tile) {
  const Index channels = convolution.input_channels;
  auto* rotated = reinterpret_cast<float*>(tile.room + kTilePixels * channels);
  for (int i = 0; i < kTilePixels; ++i) {
    float* pixel = rotated + i * channels;
    if (tile.places[i] >= 0) {
      __builtin_memcpy(pixel, convolution.input + tile.places[i] * channels, channels * 4);
    } else {
      __builtin_memset(pixel, 0, channels * 4);
    }
    tile.pixels[i] = tile.room + i * channels;
  }
  const float limit = rotate_row<false>(rotated, kTilePixels * channels, rotated);
  return round_to_bytes(rotated, kTilePixels * channels, limit, tile.room);
}

}  // namespace

NarrowFormat int8_format() {
  if (has_int8_dot_products()) {
    return {kInt8Layout,
            kInt8PassDepth,
            DotProductSteps::kRowBytes,
            kNarrowTileRows,
            quantize_row<DotProductSteps>,
            multiply_by_dot_products<Int8Arithmetic<DotProductSteps> >};
  }
  return {kInt8Layout,
          kInt8PassDepth,
          ShortSumSteps::kRowBytes,
          kNarrowTileRows,
          quantize_row<ShortSumSteps>,
          multiply_bounded_rows};
}

void gemm_int8(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, int8_format(), arguments, epilogue);
}

void convolution_int8(Context& context, const NarrowConvolution& arguments, Epilogue epilogue) {
  // The rotation then stays within a pixel, and commutes with Winograd's transforms.
  if (arguments.input_channels % kDepthBlock == 0 &&
      takes_integer_winograd(arguments, ByteSource::kRotated)) {
    const auto read = [&](ByteTile& tile) { return quantize_tile(arguments, tile); };
    return integer_winograd(context, arguments, ByteSource::kRotated, read, epilogue);
  }
  run_narrow_convolution(context, int8_format(), arguments, epilogue);
}

void lookup_int8(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kInt8Layout, decode_int8, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
