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

INGOT_INLINE void rotate_block(const float* values, Vec (&block)[kBlockVectors]) {
#pragma GCC unroll 16
  for (int i = 0; i < kBlockVectors; ++i) {
    const Vec factors = load(kRotationFactors.values + i * kLanes);
    block[i] = transform_lanes(pin(load(values + i * kLanes) * factors));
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
}

/// Returns the largest magnitudes so far. As integers, they keep their order and NaN comes last.
INGOT_INLINE Mask store_block(const Vec (&block)[kBlockVectors], float* target, Mask largest) {
  Mask in_block{};
#pragma GCC unroll 16
  for (int i = 0; i < kBlockVectors; ++i) {
    store(target + i * kLanes, block[i]);
    in_block = larger_words(in_block, reinterpret_cast<Mask>(abs(block[i])));
  }
  return larger_words(largest, in_block);
}

/// The largest of those, or NaN if any is not finite.
INGOT_INLINE float magnitude_of(Mask largest) {
  const Vec magnitudes = reinterpret_cast<Vec>(largest);
  return fold_lanes<LaneFold::kMaximumOfNumbers>(magnitudes) + reduce_sum(magnitudes * 0.0F);
}

/// In some lane, the magnitude that may become 127 if a block is to suit BytePairSteps. Rounding
/// adds up to 1 to a sum of two, and up to 2 to a norm.
constexpr float kLimitPerNorm = 127 / (kMaxInputNorm - 2.01F);
INGOT_INLINE Vec limit_of_block(const Vec (&block)[kBlockVectors]) {
  constexpr int kRunVectors = kShortSumDepth / kLanes;
  Vec pairs{}, energies{};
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
  return clamp_min(pairs, sqrt(energies) * kLimitPerNorm);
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

/// Writes the notes of a block's runs, and returns its bytes' sum in some lanes, times `multiple`.
template <typename Steps>
INGOT_INLINE Vec note_runs(std::byte* row, Index block, std::uint32_t multiple) {
  Vec total{};
#pragma GCC unroll 2
  for (Index depth = block; depth < block + kDepthBlock; depth += sizeof(Vec)) {
    Vec sums = Steps::add_product(Vec{}, load_raw(row + depth), from_bits(Bits{} + 0x01010101U));
    total = add_halves(total, sums);
    sums = add_halves(sums, swap_lanes<1>(sums, LaneSequence{}));
    sums = add_halves(sums, swap_lanes<2>(sums, LaneSequence{}));
    sums = add_halves(sums, swap_lanes<4 % kLanes>(sums, LaneSequence{}));
    // These cancel the bias of the weights.
    const auto starts = reinterpret_cast<Bits>(-(reinterpret_cast<UnsignedShorts>(sums) << 7));
#pragma GCC unroll 2
    for (int lane = 0; lane < kLanes; lane += Steps::kRunLines) {
      std::byte* note = row + Steps::kRunNotes + depth / 4 + lane;
      store_raw(note, starts[lane]);
      store_raw(note + 4, multiple * 0x10001U);
    }
  }
  return Steps::joined(total, multiple);
}

/// `limits` has one for each block, as limit_of_block gives it.
template <typename Steps>
INGOT_INLINE void round_blocks(const float* values, Index length, Vec* limits, float largest,
                               std::byte* row) {
  constexpr Index kBlocks = round_up(kInt8PassDepth / kDepthBlock, kLanes);
  alignas(64) float multiples[kBlocks];
  // Beyond this range squares would leave that of floats, so the worst is assumed.
  const bool is_usual = largest > 0x1p-40F && largest < 0x1p50F;
  Vec most{};
  for (Index first = 0; first * kDepthBlock < length; first += kLanes) {
    const Vec found =
        fold_each<LaneFold::kMaximumOfNumbers>(reinterpret_cast<Vec(&)[kLanes]>(limits[first]));
    const Vec own = is_usual ? found : broadcast(largest * (4 * kLimitPerNorm));
    store(multiples + first, own);
    most = clamp_min(most, own);
  }
  const float unit =
      fold_lanes<LaneFold::kMaximumOfNumbers>(clamp_min(most, broadcast(0x1p-100F))) /
      (Steps::kLargestMultiple - 1);
  Vec total{};
  for (Index depth = 0; depth < length; depth += kDepthBlock) {
    const float ratio = multiples[depth / kDepthBlock] / unit;
    const std::uint32_t multiple =
        ratio < Steps::kLargestMultiple ? static_cast<std::uint32_t>(ratio) + 1 : 1;
    round_to_bytes(values + depth, kDepthBlock, unit * static_cast<float>(multiple), row + depth);
    total = add_words(total, note_runs<Steps>(row, depth, multiple));
  }
  std::uint32_t sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += to_bits(total)[lane];
  store_raw(row + Steps::kStart, (0 - sum) * 128);
  store_raw(row + Steps::kScale, unit / 127 + largest * 0);
}

template <typename Steps>
void quantize_row(const NarrowFormat& /*format*/, const float* values, RowRuns runs,
                  std::byte* packed) {
  constexpr bool kIsBounded = Steps::kRunLines > 0;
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
  Mask largest{};
  Vec limits[round_up(kInt8PassDepth / kDepthBlock, kLanes)];
  if constexpr (kIsBounded) {
#pragma GCC unroll 16
    for (Vec& limit : limits) limit = pin(Vec{});
  }
  for (Index depth = 0; depth < length; depth += kDepthBlock) {
    Vec block[kBlockVectors];
    rotate_block(source + depth, block);
    const Mask own = store_block(block, rotated + depth, Mask{});
    largest = larger_words(largest, own);
    if constexpr (kIsBounded)
      limits[depth / kDepthBlock] = clamp_min(limit_of_block(block), reinterpret_cast<Vec>(own));
  }
  if constexpr (kIsBounded) {
    round_blocks<Steps>(rotated, length, limits, magnitude_of(largest), packed);
  } else {
    store_raw(packed + Steps::kScale,
              round_to_bytes(rotated, length, magnitude_of(largest), packed));
    spread_row<Steps>(packed, length);
  }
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
  Mask largest{};
  for (int i = 0; i < kTilePixels; ++i) {
    float* pixel = rotated + i * channels;
    for (Index c = 0; c < channels; c += kDepthBlock) {
      Vec block[kBlockVectors] = {};
      if (tile.places[i] >= 0)
        rotate_block(convolution.input + tile.places[i] * channels + c, block);
      largest = store_block(block, pixel + c, largest);
    }
    tile.pixels[i] = tile.room + i * channels;
  }
  return round_to_bytes(rotated, kTilePixels * channels, magnitude_of(largest), tile.room);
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
