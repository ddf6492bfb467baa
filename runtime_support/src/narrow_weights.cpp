// Rounds or quantizes matrices into the layouts of cpu/narrow_layout.h.
#include <ingot/floating_point.h>
#include <ingot/narrow_weights.h>

#include <algorithm>
#include <cstring>
#include <limits>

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

/// What one unit of each column is worth, so that its largest magnitude is 127.
Quad column_scales(const MatrixView<float>& matrix, Index column) {
  Quad largest{};
  Quad zero_if_finite{};
  for (Index depth = 0; depth < matrix.k; depth += kDepthBlock) {
    Quad block[kDepthBlock];
    read_rotated(matrix, depth, column, block);
    for (const Quad value : block) {
      largest = larger(larger(value, -value), largest);
      zero_if_finite += value * 0.0F;
    }
  }
  return larger(largest / 127, Quad{} + std::numeric_limits<float>::min()) + zero_if_finite;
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

void write_int4_block(const Quad* block, std::byte* words) {
  for (Index group = 0; group < kDepthBlock / kInt4Group; ++group) {
    const Levels levels = choose_levels(block + group * kInt4Group);
    add_field(words, levels.step, 8 * group);
    add_field(words + kLineBytes, levels.offset, 8 * group);
    for (Index p = group * kInt4Group; p < (group + 1) * kInt4Group; ++p) {
      add_field(words + (2 + p / 8) * kLineBytes, levels.code(block[p]), p % 4 * 8 + (p & 4));
    }
  }
}

void encode_integers(NarrowType type, const MatrixView<float>& matrix, Index column,
                     std::byte* panel) {
  const NarrowLayout layout = layout_of(type);
  std::memset(panel, 0, layout.panel_bytes(matrix.k));
  for (Index j = 0; j < kPanelWidth; j += kQuadColumns) {
    const Quad scales = column_scales(matrix, column + j);
    std::memcpy(panel + j * 4, &scales, sizeof scales);
    const Quad inverse = 1 / scales;
    for (Index depth = 0; depth < matrix.k; depth += kDepthBlock) {
      Quad block[kDepthBlock];
      read_rotated(matrix, depth, column + j, block);
      for (Quad& value : block) value = clamped(value * inverse + 128, 1, 255);
      std::byte* words = panel + layout.offset(depth) + j * 4;
      if (type == NarrowType::kInt4) {
        write_int4_block(block, words);
        continue;
      }
      for (Index p = 0; p < kDepthBlock; ++p) {
        add_field(words + p / 4 * kLineBytes, nearest(block[p]), p % 4 * 8);
      }
    }
  }
}

}  // namespace

Index narrow_bytes(NarrowType type, Index k, Index n) { return layout_of(type).matrix_bytes(k, n); }

void encode_narrow(NarrowType type, const MatrixView<float>& matrix, void* encoded) {
  const bool is_integer = type == NarrowType::kInt8 || type == NarrowType::kInt4;
  for (Index column = 0; column < matrix.n; column += kPanelWidth) {
    std::byte* panel = static_cast<std::byte*>(encoded) + narrow_bytes(type, matrix.k, column);
    (is_integer ? encode_integers : encode_halves)(type, matrix, column, panel);
  }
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
