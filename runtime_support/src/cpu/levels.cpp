// Products of floats and an archive's own integer weights. The codes are multiplied as they are
// stored, a stretch of depths at a time, and their factors are applied to each stretch's sum.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/levels.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"
//
#include "cpu/arm_matrices.h"
//
#include "cpu/int8_arithmetic.h"
//
#include "cpu/level_factors.h"
#include "cpu/level_rows.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace levels_detail {

/// What a strip keeps in its workspace.
struct StripFactors {
  PanelFactors stretches[kMostStretches][kStripPanels];
  alignas(64) std::byte ones[ByteRows::kRowBytes];
  alignas(64) float column_sums[kStripPanels * kPanelWidth];
};
static_assert(sizeof(StripFactors) <= kNarrowWorkspaceBytes);

void keep_factors(const NarrowStrip& strip, Index panel, Index stretch, StripFactors& into) {
  FactorReader reader(strip, panel, stretch);
  for (Index i = 0; i * stretch < strip.length; ++i) reader.next<1>(into.stretches[i] + panel);
}

/// Adds eight depths: one line of nibbles, or two of bytes.
template <typename Steps, int kBits, int kRows, int kVectors>
INGOT_INLINE void add_codes(Vec (&sums)[kRows][kVectors], const std::byte* a, const std::byte* b,
                            Index b_stride) {
#pragma GCC unroll 8
  for (int step = 0; step < 2 * Steps::kParts; ++step) {
    const int half = step / Steps::kParts, part = step % Steps::kParts;
    Vec right[kVectors];
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      const Bits words =
          to_bits(load_raw(b + (kBits == 8 ? half * kLineBytes : 0) +
                           j / kVectorsPerPanel * b_stride + j % kVectorsPerPanel * sizeof(Vec)));
      const Bits moved = words >> (8 * part + (kBits == 4 ? 4 * half : 0));
      right[j] = pin(Steps::right(moved & Steps::kOnes * ((1U << kBits) - 1)));
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const Vec left = pin(broadcast_word(a + i * Steps::kRowBytes + step * 4));
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j)
        sums[i][j] = pin(Steps::add_product(sums[i][j], left, right[j]));
    }
  }
}

/// Adds kRows rows from `a` on, by kPanels panels, to `c`.
struct LevelTile {
  const std::byte* a;
  float* c;
  Index panel;
  std::uintptr_t prefetch;
  Index prefetch_step;
};

template <typename Steps, int kBits, int kRows, int kPanels>
void multiply_level_tile(const NarrowStrip& strip, Index stretch, LevelTile& tile) {
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  const Index b_stride = strip.b_stride, c_stride = strip.c_row_stride, length = strip.length;
  const Index prefetch_step = tile.prefetch_step;
  std::uintptr_t prefetch = tile.prefetch;
  const std::byte *a = tile.a, *notes = tile.a + Steps::kNotes;
  const std::byte* b = strip.b + tile.panel * b_stride;
  const PanelFactors* factors =
      reinterpret_cast<const StripFactors*>(strip.workspace)->stretches[0] + tile.panel;
  // A single row uses each factor once, so it reads them while it waits for its sums.
  FactorReader reader(strip, tile.panel, stretch);
  PanelFactors fresh[kPanels];
  for (Index depth = 0; depth < length; notes += sizeof(StretchNote), factors += kStripPanels) {
    Vec sums[kRows][kVectors] = {};
#pragma GCC unroll 1
    for (const Index end = min(depth + stretch, length); depth < end; depth += 8) {
#pragma GCC unroll 2
      for (int line = 0; line < kBits / 4; ++line, prefetch += prefetch_step) {
#pragma GCC unroll 4
        for (int j = 0; j < kPanels; ++j) prefetch_line(prefetch + j * b_stride);
      }
      add_codes<Steps, kBits>(sums, a, b, b_stride);
      a += 8 * Steps::kParts;
      b += kBits / 4 * kLineBytes;
    }
    if constexpr (kRows == 1) reader.next<kPanels>(fresh);
    float* c = tile.c;
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i, c += c_stride) {
      const std::byte* note = notes + i * Steps::kRowBytes;
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) {
        const PanelFactors& own = (kRows == 1 ? fresh : factors)[j / kVectorsPerPanel];
        const Index lane = j % kVectorsPerPanel * kLanes;
        Vec sum = Steps::as_floats(sums[i][j]);
        if constexpr (Steps::kHasSteps) sum *= broadcast_word(note + offsetof(StretchNote, step));
        const Vec shifted =
            fma(load(own.offsets + lane), broadcast_word(note + offsetof(StretchNote, sum)),
                load(c + j * kLanes));
        store(c + j * kLanes, fma(sum, load(own.scales + lane), shifted));
      }
    }
  }
  tile.prefetch = prefetch;
}

template <typename Steps, int kBits, int kRows>
void multiply_level_rows(const NarrowStrip& strip, Index stretch, Index& row) {
  constexpr int kWidest = narrow_tile_panels(kRows);
  const Index count = (strip.rows - row) / kRows;
  // The first tiles fetch the next strip between them.
  const Index prefetch_step = row == 0 && count > 0 ? ceil_div(kLineBytes, count) : 0;
  for (Index panel = 0; count > 0 && panel < strip.panels;) {
    const bool is_wide = panel + kWidest <= strip.panels;
    LevelTile tile{strip.a + row * Steps::kRowBytes,
                   strip.c + row * strip.c_row_stride + panel * kPanelWidth, panel,
                   strip.next_b + panel * strip.panel_bytes, prefetch_step};
    for (Index i = 0; i < count; ++i) {
      if (is_wide) {
        multiply_level_tile<Steps, kBits, kRows, kWidest>(strip, stretch, tile);
      } else {
        multiply_level_tile<Steps, kBits, kRows, 1>(strip, stretch, tile);
      }
      tile.a += kRows * Steps::kRowBytes;
      tile.c += kRows * strip.c_row_stride;
    }
    panel += is_wide ? kWidest : 1;
  }
  row += count * kRows;
}

template <typename Steps, int kBits>
void multiply_level_strip(const NarrowStrip& strip) {
  auto& factors = *reinterpret_cast<StripFactors*>(strip.workspace);
  const Index stretch = stretch_of<Steps>(*strip.factors), columns = strip.panels * kPanelWidth;
  for (Index panel = 0; strip.rows > 1 && panel < strip.panels; ++panel)
    keep_factors(strip, panel, stretch, factors);
  Index row = 0;
  if constexpr (Steps::kHasZeros) {
    // What a row's bytes lack of its values meets the sum of each column.
    NarrowStrip ones = strip;
    ones.rows = 1;
    ones.a = factors.ones;
    ones.c = factors.column_sums;
    write_ones(strip.length, stretch, factors.ones);
    for (Index j = 0; j < columns; j += kLanes) store(ones.c + j, Vec{});
    multiply_level_rows<Steps, kBits, 1>(ones, stretch, row);
    row = 0;
  }
  for (Index i = 0; i < strip.rows; ++i) {
    float* c = strip.c + i * strip.c_row_stride;
    for (Index j = 0; j < columns; j += kLanes) {
      Vec sum = strip.accumulate ? load(c + j) : Vec{};
      if constexpr (Steps::kHasZeros) {
        sum = fma(broadcast_word(strip.a + i * Steps::kRowBytes + Steps::kZero),
                  load(factors.column_sums + j), sum);
      }
      store(c + j, sum);
    }
  }
  multiply_level_rows<Steps, kBits, kNarrowTileRows>(strip, stretch, row);
  multiply_level_rows<Steps, kBits, 2>(strip, stretch, row);
  multiply_level_rows<Steps, kBits, 1>(strip, stretch, row);
}

template <typename Steps, int kBits>
NarrowFormat format_for(const LevelFactors& factors) {
  return {kBits == 8 ? kInt8Layout : kNibbleLayout,
          kInt8PassDepth,
          Steps::kRowBytes,
          kNarrowTileRows,
          pack_level_row<Steps>,
          multiply_level_strip<Steps, kBits>,
          &factors};
}

template <bool kDotProducts>
NarrowFormat level_format(const LevelFactors& factors, Index rows) {
  if (factors.bits == 8) return format_for<RealSteps<kDotProducts>, 8>(factors);
  // The sums of the columns cost as much as a few rows.
  if (factors.has_whole_input && rows >= 8) return format_for<WholeSteps<kDotProducts>, 4>(factors);
  return format_for<RealSteps<kDotProducts>, 4>(factors);
}

NarrowFormat level_format(const LevelFactors& factors, Index rows) {
  return has_int8_dot_products() ? level_format<true>(factors, rows)
                                 : level_format<false>(factors, rows);
}

/// One group needs no end, and so its stretches need no alignment.
LevelFactors with_open_group(LevelFactors factors, Index k) {
  if (factors.group_size >= k) factors.group_size = kEndlessGroup;
  return factors;
}

}  // namespace levels_detail

void gemm_levels(Context& context, const LevelsGemm& arguments, Epilogue epilogue) {
  const LevelFactors factors = levels_detail::with_open_group(arguments, arguments.k);
  run_narrow_gemm(context, levels_detail::level_format(factors, arguments.m), arguments, epilogue);
}

void convolution_levels(Context& context, const LevelsConvolution& arguments, Epilogue epilogue) {
  const NarrowProduct product = product_of(arguments);
  const LevelFactors factors = levels_detail::with_open_group(arguments, product.k);
  run_narrow_convolution(context, levels_detail::level_format(factors, product.m), arguments,
                         epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
