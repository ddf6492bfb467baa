// Rounds or quantizes matrices into the layouts of cpu/narrow_layout.h.
#include <ingot/floating_point.h>
#include <ingot/narrow_weights.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "cpu/narrow_layout.h"

namespace ingot::INGOT_ABI {
namespace {

/// One depth of four neighbouring columns, which are quantized side by side.
using Quad = float __attribute__((vector_size(16)));
using QuadWords = std::int32_t __attribute__((vector_size(16)));
constexpr Index kQuadColumns = 4;

NarrowLayout layout_of(NarrowType type) {
  if (type == NarrowType::kInt8) return kInt8Layout;
  return type == NarrowType::kInt4 ? kInt4Layout : kHalfLayout;
}

template <typename Element>
Element element_or_zero(const MatrixView<Element>& matrix, Index p, Index j) {
  const bool inside = p < matrix.k && j < matrix.n;
  return inside ? matrix.values[p * matrix.k_stride + j * matrix.n_stride] : Element{};
}

void encode_halves(NarrowType type, const MatrixView<float>& matrix, Index column,
                   std::byte* panel) {
  for (Index p = 0; p < round_up(matrix.k, 2); ++p) {
    for (Index j = 0; j < kPanelWidth; ++j) {
      const float value = element_or_zero(matrix, p, column + j);
      const bool paired = type == NarrowType::kBFloat16;
      const std::uint16_t bits = paired ? BFloat16(value).bits : Half(value).bits;
      const Index place = paired ? (p / 2 * kPanelWidth + j) * 2 + p % 2 : p * kPanelWidth + j;
      std::memcpy(panel + place * 2, &bits, 2);
    }
  }
}

/// These give `b` where `a` is NaN.
Quad larger(Quad a, Quad b) { return a > b ? a : b; }
Quad smaller(Quad a, Quad b) { return a < b ? a : b; }
Quad clamped(Quad x, float low, Quad high) { return smaller(larger(x, Quad{} + low), high); }
Quad clamped(Quad x, float low, float high) { return clamped(x, low, Quad{} + high); }

/// For magnitudes below 2^22.
Quad nearest(Quad x) { return x + 0x1.8p23F - 0x1.8p23F; }

/// Adds small whole numbers to each column's word of a line, from bit `shift` on.
void add_field(std::byte* words, Quad values, Index shift) {
  using Unsigned = std::uint32_t __attribute__((vector_size(16)));
  const auto field = reinterpret_cast<Unsigned>(__builtin_convertvector(values, QuadWords));
  const Unsigned sum = read_as<Unsigned>(words) | field << static_cast<std::uint32_t>(shift);
  std::memcpy(words, &sum, sizeof sum);
}

void read_rotated(const MatrixView<float>& matrix, Index depth, Index column, Quad* block) {
  for (Index p = 0; p < kDepthBlock; ++p) {
    const auto at = [&](Index j) { return element_or_zero(matrix, depth + p, column + j); };
    block[p] = Quad{at(0), at(1), at(2), at(3)} * kRotationFactors.values[p];
  }
  walsh_hadamard<kDepthBlock>(block);
}

/// The largest squared norm of the weights that meet in one short sum.
Quad largest_energy(const Quad* block) {
  Quad energies[2 * kDepthBlock / kShortSumDepth] = {};
  for (Index p = 0; p < kDepthBlock; ++p)
    energies[p / kShortSumDepth * 2 + p % 4 / 2] += block[p] * block[p];
  Quad largest{};
  for (const Quad energy : energies) largest = larger(energy, largest);
  return largest;
}

/// What one unit of each column is worth, so that its magnitudes reach 127 or its norms `norm`.
Quad column_scales(const std::vector<Quad>& values, float norm) {
  Quad largest{};
  Quad zero_if_finite{};
  for (const Quad value : values) {
    largest = larger(larger(value, -value), largest);
    zero_if_finite += value * 0.0F;
  }
  const Quad unit = larger(largest / 127, Quad{} + std::numeric_limits<float>::min());
  Quad energy = Quad{} + norm * norm;
  for (std::size_t depth = 0; depth < values.size(); depth += kDepthBlock) {
    Quad block[kDepthBlock];
    for (Index p = 0; p < kDepthBlock; ++p) block[p] = values[depth + p] / unit;
    energy = larger(largest_energy(block), energy);
  }
  for (Index j = 0; j < kQuadColumns; ++j) energy[j] = __builtin_sqrtf(energy[j]);
  return -unit * (energy / norm) + zero_if_finite;
}

/// Sixteen evenly spaced bytes.
struct Levels {
  Quad offset, step;

  Quad code(Quad value) const { return nearest(clamped((value - offset) / step, 0, 15)); }
};

/// The levels with the least squared error, of those near the group's range. Slightly narrower
/// ones tend to win.
Levels choose_levels(const Quad* group) {
  Quad low = group[0];
  Quad high = group[0];
  for (Index p = 1; p < kInt4Group; ++p) {
    low = smaller(group[p], low);
    high = larger(group[p], high);
  }
  Levels best{};
  Quad least_error = Quad{} + std::numeric_limits<float>::max();
  for (const float change : {0.0F, -1.0F, 1.0F}) {
    const Quad step = clamped(nearest((high - low) / 15.2F) + change, 1, 17);
    const Quad inverse = 1 / step;
    for (const float shift : {0.0F, -1.0F, 1.0F, -2.0F, 2.0F, -4.0F, 4.0F}) {
      const Quad centred = nearest((high + low - 15 * step) / 2);
      const Quad offset = clamped(centred + shift, 0, 255 - 15 * step);
      Quad error{};
      for (Index p = 0; p < kInt4Group; ++p) {
        const Quad position = (group[p] - offset) * inverse;
        const Quad miss = position - nearest(clamped(position, 0, 15));
        error += miss * miss;
      }
      error *= step * step;
      const auto is_better = error < least_error;
      best = {is_better ? offset : best.offset, is_better ? step : best.step};
      least_error = smaller(error, least_error);
    }
  }
  return best;
}

/// Four columns of one panel, on their way to integers.
struct QuadColumns {
  std::byte* words = nullptr;  ///< Theirs in the panel's first line.
  std::vector<Quad> rotated;
  Quad scales{};
  /// For the depths that are done: the weights as they were rounded, and what that has lost.
  std::vector<Quad> rounded, errors;

  /// On the scale of the bytes, which are 128 above the weights.
  Quad wanted(Index p) const { return rotated[p] / scales + 128; }
};

void write_int8_group(QuadColumns& columns, Index first) {
  for (Index p = first; p < first + kInt4Group; ++p) {
    const Quad byte = nearest(clamped(columns.wanted(p), 1, 255));
    add_field(columns.words + kInt8Layout.header_bytes + p / 4 * kLineBytes, byte, p % 4 * 8);
    columns.rounded[p] = byte - 128;
  }
}

void write_int4_group(QuadColumns& columns, Index first, const float* feedback) {
  const auto depths = static_cast<Index>(columns.rotated.size());
  Quad wanted[kInt4Group];
  for (Index i = 0; i < kInt4Group; ++i) wanted[i] = columns.wanted(first + i);
  const auto pass_on = [&](Index q, Index from) {
    for (Index i = from; i < kInt4Group; ++i)
      wanted[i] -= columns.errors[q] * feedback[(first + i) * depths + q];
  };
  for (Index q = 0; feedback != nullptr && q < first; ++q) pass_on(q, 0);
  Quad reachable[kInt4Group];
  for (Index i = 0; i < kInt4Group; ++i) reachable[i] = clamped(wanted[i], 1, 255);
  const Levels levels = choose_levels(reachable);
  std::byte* block = columns.words + kInt4Layout.offset(first - first % kDepthBlock);
  add_field(block, levels.step, first % kDepthBlock / kInt4Group * 8);
  add_field(block + kLineBytes, levels.offset, first % kDepthBlock / kInt4Group * 8);
  for (Index i = 0, p = first; i < kInt4Group; ++i, ++p) {
    const Quad code = levels.code(wanted[i]);
    add_field(block + (2 + p % kDepthBlock / 8) * kLineBytes, code, p % 4 * 8 + (p & 4));
    columns.rounded[p] = levels.offset + levels.step * code - 128;
    columns.errors[p] = wanted[i] - 128 - columns.rounded[p];
    if (feedback != nullptr) pass_on(p, i + 1);
  }
}

/// Whether the columns keep to kMaxWeightNorm. Those that do not are given larger units.
bool confirm_scales(QuadColumns& columns) {
  Quad energy{};
  for (std::size_t depth = 0; depth < columns.rounded.size(); depth += kDepthBlock)
    energy = larger(largest_energy(&columns.rounded[depth]), energy);
  bool fits = true;
  for (Index j = 0; j < kQuadColumns; ++j) {
    if (energy[j] <= kMaxWeightNorm * kMaxWeightNorm || __builtin_isnan(columns.scales[j]))
      continue;
    columns.scales[j] *= 1.08F * __builtin_sqrtf(energy[j]) / kMaxWeightNorm;
    fits = false;
  }
  return fits;
}

void encode_integers(NarrowType type, const MatrixView<float>& matrix, Index column,
                     const float* feedback, std::byte* panel) {
  const Index depths = round_up(matrix.k, kDepthBlock);
  // Rounding 16 weights to bytes adds at most 2 to their norm. To 4 bits, it seldom adds a tenth.
  const float norm = type == NarrowType::kInt8 ? kMaxWeightNorm - 2 : 0.9F * kMaxWeightNorm;
  QuadColumns quads[kPanelWidth / kQuadColumns];
  for (Index j = 0; j < kPanelWidth; j += kQuadColumns) {
    QuadColumns& columns = quads[j / kQuadColumns];
    columns.words = panel + j * 4;
    columns.rotated = columns.rounded = columns.errors = std::vector<Quad>(depths);
    for (Index depth = 0; depth < depths; depth += kDepthBlock)
      read_rotated(matrix, depth, column + j, &columns.rotated[depth]);
    columns.scales = column_scales(columns.rotated, norm);
  }
  for (bool fits = false; !fits;) {
    std::memset(panel, 0, layout_of(type).panel_bytes(matrix.k));
    // All columns take a group in turn, while its feedback is in cache.
    for (Index first = 0; first < depths; first += kInt4Group) {
      for (QuadColumns& columns : quads) {
        if (type == NarrowType::kInt8) {
          write_int8_group(columns, first);
        } else {
          write_int4_group(columns, first, feedback);
        }
      }
    }
    fits = true;
    for (QuadColumns& columns : quads) {
      std::memcpy(columns.words, &columns.scales, sizeof columns.scales);
      fits &= confirm_scales(columns);
    }
  }
}

}  // namespace

Index narrow_bytes(NarrowType type, Index k, Index n) { return layout_of(type).matrix_bytes(k, n); }

void encode_narrow(NarrowType type, const MatrixView<float>& matrix, void* encoded,
                   const float* feedback) {
  for (Index column = 0; column < matrix.n; column += kPanelWidth) {
    std::byte* panel = static_cast<std::byte*>(encoded) + narrow_bytes(type, matrix.k, column);
    if (type == NarrowType::kInt8 || type == NarrowType::kInt4) {
      encode_integers(type, matrix, column, feedback, panel);
    } else {
      encode_halves(type, matrix, column, panel);
    }
  }
}

void rotate_depths(float* values, Index count) {
  static_assert(kRotatedDepths == kDepthBlock);
  for (Index p = 0; p < count; ++p) values[p] *= kRotationFactors.values[p % kDepthBlock];
  for (Index p = 0; p < count; p += kDepthBlock) walsh_hadamard<kDepthBlock>(values + p);
}

void encode_quantized(const MatrixView<std::int8_t>& matrix, const std::int32_t* zero_points,
                      void* encoded) {
  for (Index column = 0; column < round_up(matrix.n, kPanelWidth); ++column) {
    const Index j = column % kPanelWidth;
    std::byte* words =
        static_cast<std::byte*>(encoded) + kInt8Layout.matrix_bytes(matrix.k, column - j) + j * 4;
    const float shift = column < matrix.n ? -static_cast<float>(zero_points[column]) : 0;
    std::memcpy(words, &shift, sizeof shift);
    for (Index p = 0; p < round_up(matrix.k, kDepthBlock); ++p) {
      words[(1 + p / 4) * kLineBytes + p % 4] =
          static_cast<std::byte>(element_or_zero(matrix, p, column) + 128);
    }
  }
}

Index nibble_bytes(Index k, Index n) { return kNibbleLayout.matrix_bytes(k, n); }

void encode_nibbles(const MatrixView<std::int8_t>& codes, void* encoded) {
  std::memset(encoded, 0, nibble_bytes(codes.k, codes.n));
  for (Index column = 0; column < codes.n; ++column) {
    const Index j = column % kPanelWidth;
    std::byte* words = static_cast<std::byte*>(encoded) + nibble_bytes(codes.k, column - j) + j * 4;
    for (Index p = 0; p < codes.k; ++p) {
      words[p / 8 * kLineBytes + p % 4] |=
          static_cast<std::byte>(element_or_zero(codes, p, column) << (p & 4));
    }
  }
}

void decode_narrow(NarrowType type, const void* encoded, Index k, Index n, float* columns) {
  constexpr BlockDecoder kDecoders[] = {decode_bf16, decode_fp16, decode_int8, decode_int4};
  for (Index column = 0; column < n; ++column) {
    const Index j = column % kPanelWidth;
    const auto* panel = static_cast<const std::byte*>(encoded) + narrow_bytes(type, k, column - j);
    for (Index depth = 0; depth < k; depth += kDepthBlock) {
      float block[kDepthBlock];
      const Index count = min(k - depth, kDepthBlock);
      kDecoders[static_cast<int>(type)](panel, j, depth, count, block);
      std::copy_n(block, count, columns + column * k + depth);
    }
  }
}

}  // namespace ingot::INGOT_ABI
