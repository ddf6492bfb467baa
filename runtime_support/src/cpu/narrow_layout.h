// How narrow weights lie in memory.
//
// A matrix is a row of panels of 16 columns, padded with zeros. A panel is a run of 64-byte lines,
// and a kernel takes one line in each step along k:
//
//   bfloat16  [16 columns][2 depths]
//   float16   [2 depths][16 columns]
//   int8      [16 columns][4 depths], each plus 128. A line of 16 float scales comes first.
//   int4      A line of scales, then ten lines for 64 depths, which expand to 16 lines of int8:
//             steps and offsets, each [16 columns][4 groups], and eight lines of codes whose low
//             and high nibbles are two consecutive lines. A byte is offset + step * code.
//   nibbles   Just such lines of codes, for an archive's own levels.
//
// int8 and int4 hold each block of 64 depths rotated, and kernels rotate their input alike,
// which leaves the product unchanged. That spreads an outlier over its block at an eighth of its
// size, so that one scale serves a whole row or column.
#ifndef INGOT_SRC_CPU_NARROW_LAYOUT_H
#define INGOT_SRC_CPU_NARROW_LAYOUT_H

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/scalar.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI {

constexpr Index kLineBytes = 64;
constexpr Index kDepthBlock = 64;
constexpr Index kInt4Group = 16;

struct NarrowLayout {
  Index depth_unit;    ///< k is padded to a multiple of this.
  Index header_bytes;  ///< The scales.
  Index block_bytes;   ///< Of a panel, for kDepthBlock depths.

  /// Where `depth`, a multiple of the unit, lies in a panel.
  constexpr Index offset(Index depth) const {
    return header_bytes + depth * block_bytes / kDepthBlock;
  }
  constexpr Index panel_bytes(Index k) const { return offset(round_up(k, depth_unit)); }
  constexpr Index matrix_bytes(Index k, Index n) const {
    return ceil_div(n, kPanelWidth) * panel_bytes(k);
  }
};

constexpr NarrowLayout kHalfLayout{2, 0, 32 * kLineBytes};
constexpr NarrowLayout kInt8Layout{kDepthBlock, kLineBytes, 16 * kLineBytes};
constexpr NarrowLayout kInt4Layout{kDepthBlock, kLineBytes, 10 * kLineBytes};
constexpr NarrowLayout kNibbleLayout{kDepthBlock, 0, 8 * kLineBytes};

/// Without a dot product, x86 is fastest with sums of 16 bits. In a run of this many depths, one
/// such sum takes the first two bytes of each word, and another the last two. By Cauchy's
/// inequality it cannot overflow if its weights and its inputs have no more than these norms. A
/// column whose weights keep to theirs says so with a negative scale.
constexpr Index kShortSumDepth = 32;
constexpr int kMaxWeightNorm = 200, kMaxInputNorm = 163;
static_assert(kMaxWeightNorm * kMaxInputNorm <= 32767);

/// The rotation multiplies by these, then takes the Walsh-Hadamard transform. The signs keep a
/// block's mean from becoming an outlier itself: they are a bent function, which has a flat
/// spectrum.
struct RotationFactors {
  float values[kDepthBlock] = {};

  constexpr RotationFactors() {
    for (int i = 0; i < kDepthBlock; ++i) {
      values[i] = __builtin_parity(i & (i >> 3) & 7) != 0 ? -0.125F : 0.125F;
    }
  }
};
alignas(64) constexpr RotationFactors kRotationFactors;

/// Of `kCount` numbers or vectors, in place and unscaled.
template <int kCount, typename Value>
inline __attribute__((always_inline)) void walsh_hadamard(Value* values) {
  if constexpr (kCount > 1) {
    walsh_hadamard<kCount / 2>(values);
    walsh_hadamard<kCount / 2>(values + kCount / 2);
#pragma GCC unroll 8
    for (int i = 0; i < kCount / 2; ++i) {
      const Value other = values[i + kCount / 2];
      values[i + kCount / 2] = values[i] - other;
      values[i] += other;
    }
  }
}

template <typename Value>
inline Value read_as(const std::byte* address) {
  Value value{};
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

inline bool suits_short_sums(const std::byte* panel) {
  std::uint64_t signs = 0x8000000080000000;
  for (Index i = 0; i < kLineBytes; i += 8) signs &= read_as<std::uint64_t>(panel + i);
  return signs == 0x8000000080000000;
}

/// Writes `count` elements of one column of `panel` from `depth` on, where a block starts. There is
/// room for the whole block.
using BlockDecoder = void (*)(const std::byte* panel, Index column, Index depth, Index count,
                              float* values);

inline void decode_bf16(const std::byte* panel, Index column, Index depth, Index count,
                        float* values) {
  const std::byte* first = panel + kHalfLayout.offset(depth) + column * 4;
  for (Index p = 0; p < count; ++p) {
    values[p] = static_cast<float>(read_as<BFloat16>(first + p / 2 * kLineBytes + p % 2 * 2));
  }
}

inline void decode_fp16(const std::byte* panel, Index column, Index depth, Index count,
                        float* values) {
  const std::byte* first = panel + kHalfLayout.offset(depth) + column * 2;
  for (Index p = 0; p < count; ++p) {
    values[p] = static_cast<float>(read_as<Half>(first + p * kLineBytes / 2));
  }
}

inline void rotate_back(const std::byte* panel, Index column, float* values) {
  const auto scale = read_as<float>(panel + column * 4);
  walsh_hadamard<kDepthBlock>(values);
  for (Index p = 0; p < kDepthBlock; ++p) values[p] *= kRotationFactors.values[p] * scale;
}

inline void decode_int8(const std::byte* panel, Index column, Index depth, Index /*count*/,
                        float* values) {
  const std::byte* first = panel + kInt8Layout.offset(depth) + column * 4;
  for (Index p = 0; p < kDepthBlock; ++p) {
    values[p] = static_cast<float>(static_cast<int>(first[p / 4 * kLineBytes + p % 4]) - 128);
  }
  rotate_back(panel, column, values);
}

inline void decode_int4(const std::byte* panel, Index column, Index depth, Index /*count*/,
                        float* values) {
  const std::byte* first = panel + kInt4Layout.offset(depth) + column * 4;
  for (Index p = 0; p < kDepthBlock; ++p) {
    const int step = static_cast<int>(first[p / kInt4Group]);
    const int offset = static_cast<int>(first[kLineBytes + p / kInt4Group]);
    const int code = static_cast<int>(first[(2 + p / 8) * kLineBytes + p % 4]) >> (p & 4) & 15;
    values[p] = static_cast<float>(offset + step * code - 128);
  }
  rotate_back(panel, column, values);
}

}  // namespace ingot::INGOT_ABI

#endif
