// What generated code tells the kernels whose weights are narrower than float32.
//
// Their weights are [k, n] matrices as ingot/narrow_weights.h encodes them, one after another and
// aligned to 64 bytes. Everything else is float32, as in kernel_arguments.h.
#ifndef INGOT_CPU_NARROW_ARGUMENTS_H
#define INGOT_CPU_NARROW_ARGUMENTS_H

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/scalar.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

/// A Gemm with an encoded `b`.
struct NarrowGemm {
  Index m = 0, n = 0, k = 0;
  Index outer_batches = 1, inner_batches = 1;
  const float* a = nullptr;  ///< Unit stride along k.
  Index a_row_stride = 0, a_outer_stride = 0, a_inner_stride = 0;
  const void* b = nullptr;
  Index b_outer_stride = 0, b_inner_stride = 0;  ///< These count whole matrices.
  Destination destination{};
  const float* pair_sums = nullptr;  ///< As a Gemm's, for float16.
  bool keeps_input = false;  ///< Whether bfloat16 weights meet an input that is not rounded.
};

/// A Convolution with an encoded weight.
struct NarrowConvolution {
  Index batch = 1, groups = 1;
  Index input_channels = 0, output_channels = 0;  ///< Over all groups.
  Window depth{}, height{}, width{};
  const float* input = nullptr;  ///< Dense [batch][depth][height][width][input_channels].
  /// For each group, [depth tap][height tap][width tap][input channel] x [output channel].
  const void* weight = nullptr;
  Destination destination{};
  const float* pair_sums = nullptr;  ///< As a NarrowGemm's, and so is the next.
  bool keeps_input = false;
  /// Lets a 3x3 filter be transformed for Winograd's algorithm as it is read, where that pays.
  bool allows_winograd = false;
};

/// What an archive's own integer weights stand for: scale * (level - zero point) + offset. Each of
/// these is a packed [group] x [column] for each matrix, or null if it has no effect.
struct LevelFactors {
  Index bits = 8;         ///< 8, from encode_quantized, or 4, from encode_nibbles.
  Index least_level = 0;  ///< What the lowest code stands for.
  /// How many depths share their factors: a multiple of kLevelGroupUnit, or all of them.
  Index group_size = 0;
  const float* scales = nullptr;
  const BFloat16* half_scales = nullptr;  ///< In place of those, and likewise below.
  const float* zero_points = nullptr;
  const std::int8_t* byte_zero_points = nullptr;
  const float* offsets = nullptr;
  const BFloat16* half_offsets = nullptr;
  /// Promises that each row of the input has whole numbers, no two more than 255 apart.
  bool has_whole_input = false;
};

constexpr Index kLevelGroupUnit = 16;

/// Any other input keeps 15 bits and its sign, relative to the largest of up to 256 neighbours.
struct LevelsGemm : NarrowGemm, LevelFactors {};
struct LevelsConvolution : NarrowConvolution, LevelFactors {};

/// A Convolution of an archive's own integers: result = sum of level * (weight - its zero point),
/// where unsigned levels count 128 less. It is exact while sums stay below 2^24.
struct QuantizedConvolution {
  Index batch = 1, groups = 1;
  Index input_channels = 0, output_channels = 0;  ///< Over all groups.
  Window depth{}, height{}, width{};
  const void* input = nullptr;  ///< Dense bytes, in the order of a NarrowConvolution's input.
  bool is_unsigned = false;
  Index padding_level = 0;
  const void* weight = nullptr;  ///< From encode_quantized.
  bool allows_winograd = false;  ///< Which is as exact here.
};

/// A DepthwiseConvolution of bytes: result = sum of (level - zero_level) * (weight - its zero
/// point).
struct QuantizedDepthwiseConvolution {
  Index batch = 1, channels = 0;
  Window height{}, width{};  ///< They reach over at most kMaxByteWindow inputs of a group.
  const void* input = nullptr;
  bool is_unsigned = false;
  Index zero_level = 0;
  const std::int8_t* weight = nullptr;  ///< Packed as a DepthwiseConvolution's.
  const std::int32_t* weight_zero_points = nullptr;
  Index group_inputs = 1, group_outputs = 1;
};

constexpr Index kMaxByteWindow = 2048;
constexpr Index kMaxCompactDepth = 32768;

/// result[i, p] = table[p, indices[i]]. A table of n embeddings of k features is thus the `b` of an
/// output layer that is tied to it. An index outside [0, n) raises, and gives zeros.
struct NarrowLookup {
  Index count = 0, n = 0, k = 0;
  const std::int64_t* indices = nullptr;  ///< Dense.
  const void* table = nullptr;
};

}  // namespace ingot::INGOT_ABI

#endif
