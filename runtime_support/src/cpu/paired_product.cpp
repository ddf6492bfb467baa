// The matrix product in pairs of terms: see pair_sums.h.
//
// The identity is accurate only if both operands have one size, so each row is first scaled by a
// power of two. A row or a strip of columns that no scale suits is multiplied term by term.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>
#include <ingot/cpu/pair_sums.h>

#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/paired_product.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/paired_product.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace paired_detail {

/// With fewer registers a tile is so small that its loads take what the additions save.
constexpr bool kHasRoom = kLanes == kPanelWidth && kVectorRegisters >= 32;

constexpr int kTileHeight = 8;
constexpr Index kMostRows = 160;
constexpr Index kRowFloats = kMaxPairedDepth + kPanelWidth;
/// An epilogue gets this many columns at a time.
constexpr Index kPieceColumns = 3 * kPairedStripWidth;
/// The sums of this many wait for the last pass.
constexpr Index kMostHeldColumns = 4 * kPieceColumns;
/// A tile may read past the last row.
constexpr Index kRowsFloats = (kMostRows + kTileHeight) * kRowFloats;
constexpr Index kWidenedStart = kRowsFloats + kMostRows * sums_row_stride(kMostHeldColumns);
static_assert(kWidenedStart + kMaxPairedDepth * kPairedStripWidth <= kScratchFloats);

/// How many times the squares of a row's products x * y may pass those of its usual elements. With
/// kMaxColumnGrowth, this keeps the error within 4 times that of the plain sum.
constexpr float kMaxRowGrowth = 3;

struct PreparedRow {
  Index row;       ///< Within the block.
  float unscale;   ///< The inverse of its scale.
  float pair_sum;  ///< The signed sum of x * y, times its scale.
};

/// One pass of a block's rows. Those that may be paired fill the slots from the front, and the
/// others from the back.
struct PreparedRows {
  float* values;
  Index count, paired;
  PreparedRow slots[kMostRows];
};

INGOT_INLINE std::uint32_t bits_of(float value) { return to_bits(broadcast(value))[0]; }

/// The power of two that gives the row the size of the weights; zero if it may not be paired.
INGOT_INLINE float choose_scale(const float* row, const PairedPass& pass, float weight_size,
                                float& pair_sum) {
  Vec sums{}, squares{}, energies[3] = {};
  for (Index j = 0; j < pass.pairs; j += kLanes) {
    const Vec x = load(row + j, pass.pairs - j);
    const Vec y = load(row + pass.pairs + j, pass.pairs - j);
    const Vec z = load(row + 2 * pass.pairs + j, pass.pairs - j);
    const Vec product = x * y;
    sums += product;
    squares = fma(product, product, squares);
    energies[0] = fma(x, x, energies[0]);
    energies[1] = fma(y, y, energies[1]);
    energies[2] = fma(z, z, energies[2]);
  }
  if (3 * pass.pairs < pass.length) {
    const Vec rest = load_partial(row + 3 * pass.pairs, pass.length - 3 * pass.pairs);
    energies[0] = fma(rest, rest, energies[0]);
  }
  const auto odd_lanes = reinterpret_cast<Bits>(lane_numbers(LaneSequence{})) << 31;
  pair_sum = reduce_sum(from_bits(to_bits(sums) ^ odd_lanes));
  const auto pairs = static_cast<float>(pass.pairs);
  const float total = reduce_sum(squares);
  const float mean = total / pairs;
  // What most lanes hold is usual, whatever a few outliers are.
  const Vec usual =
      (energies[0] + energies[1] + energies[2]) * (kMaxRowGrowth * kLanes / 3 / pairs);
  const Vec vote = select(usual * usual >= mean, broadcast(1), Vec{});
  // A lane with a value that scaling might take out of range has a veto.
  const float votes = reduce_sum(select(usual * usual * 1e-24F < mean, vote, broadcast(-kLanes)));
  if (!(mean > 1e-30F && mean < 1e30F && 2 * votes >= kLanes && pair_sum * pair_sum <= 25 * total))
    return 0;
  // The bits of a float are nearly its logarithm, and `mean` is a fourth power.
  const std::uint32_t logarithm = bits_of(weight_size) - bits_of(mean) / 4 + bits_of(1) / 4;
  return from_bits(Bits{} + ((logarithm + (1U << 22)) & 0x7f800000U))[0];
}

void prepare_rows(RowSource source, Index first_row, const PairedPass& pass, float weight_size,
                  PreparedRows& rows) {
  alignas(64) float room[kRowFloats];
  rows.paired = 0;
  for (Index i = 0, plain = rows.count; i < rows.count; ++i) {
    const float* row = source(first_row + i, pass, room);
    float pair_sum = 0;
    float scale = weight_size > 0 ? choose_scale(row, pass, weight_size, pair_sum) : 0;
    Index slot = 0;
    if (scale > 0) {
      slot = rows.paired++;
    } else {
      slot = --plain;
      scale = 1;
    }
    rows.slots[slot] = {i, 1 / scale, pair_sum * scale};
    float* target = rows.values + slot * kRowFloats;
    for (Index j = 0; j < pass.length; j += kLanes)
      store(target + j, load(row + j, pass.length - j) * scale);
  }
}

/// Two panels of one pass, and where their sums go.
struct PanelPair {
  const float* b;
  Index panel_stride;  ///< Zero if the matrix ends with the first.
  const float* pair_sums;
  PairedPass pass;
  float* c;
  Index c_row_stride;
  Destination destination;
  /// The next two are fetched a little at a time. It is an integer since it may pass the weights.
  std::uintptr_t prefetch;
  Index prefetch_step, prefetch_stride;
  /// If `b` has yet to be filled, the float16 elements to widen.
  const Half* halves = nullptr;
  Index halves_stride = 0;
};

/// A row of one of the two panels.
template <bool kWidens>
INGOT_INLINE Vec load_right(const PanelPair& panels, Index depth, int panel) {
  const float* row = panels.b + depth * kPanelWidth + panel * panels.panel_stride;
  if constexpr (!kWidens) return pin(load(row));
  const Vec wide = load_float16(panels.halves + depth * kPanelWidth + panel * panels.halves_stride);
  store(const_cast<float*>(row), wide);
  return pin(wide);
}

/// One pair and one plain term of each sum. `a` and `depth` are at the first of the three.
template <bool kNegated, bool kWidens, int kRows>
INGOT_INLINE void add_three_terms(Vec (&sums)[kRows][2], const float* a, const PanelPair& panels,
                                  Index depth) {
  const Index pairs = panels.pass.pairs;
  Vec right[3][2];
#pragma GCC unroll 6
  for (int j = 0; j < 6; ++j)
    right[j / 2][j % 2] = load_right<kWidens>(panels, depth + j / 2 * pairs, j % 2);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    const Vec x = pin(broadcast(a[i * kRowFloats]));
    const Vec y = pin(broadcast(a[i * kRowFloats + pairs]));
#pragma GCC unroll 2
    for (int j = 0; j < 2; ++j) {
      const Vec first = kNegated ? x - right[1][j] : x + right[1][j];
      const Vec second = kNegated ? right[0][j] - y : right[0][j] + y;
      sums[i][j] = pinned_fma(first, second, sums[i][j]);
    }
    // Another row's, which does not wait for the sums above.
    const int other = (i + kRows / 2) % kRows;
    const Vec z = pin(broadcast(a[other * kRowFloats + 2 * pairs]));
#pragma GCC unroll 2
    for (int j = 0; j < 2; ++j) sums[other][j] = pinned_fma(z, right[2][j], sums[other][j]);
  }
}

INGOT_INLINE void prefetch_panels(std::uintptr_t& address, const PanelPair& panels) {
  prefetch_line(address);
  prefetch_line(address + panels.prefetch_stride);
  address += panels.prefetch_step;
}

/// Multiplies up to kRows rows, from `slot` to at most `end`.
template <bool kPaired, int kRows, bool kWidens = false>
void multiply_tile(const PreparedRows& rows, Index slot, Index end, PanelPair& strip) {
  const PanelPair panels = strip;
  const PreparedRow* slots = rows.slots + slot;
  if (panels.destination.values != nullptr) {
    for (Index i = 0; i < min(kRows, end - slot); ++i) {
      const float* place = panels.destination.values + slots[i].row * panels.destination.row_stride;
      prefetch_line(place);
      prefetch_line(place + kPanelWidth);
    }
  }
  const float* a = rows.values + slot * kRowFloats;
  const Index pairs = kPaired ? panels.pass.pairs : 0;
  std::uintptr_t prefetch = panels.prefetch;
  Vec sums[kRows][2] = {};
  for (Index depth = 0; depth < pairs; depth += 2) {
    prefetch_panels(prefetch, panels);
    add_three_terms<false, kWidens>(sums, a + depth, panels, depth);
    prefetch_panels(prefetch, panels);
    add_three_terms<true, kWidens>(sums, a + depth + 1, panels, depth + 1);
  }
  for (Index depth = 3 * pairs; depth < panels.pass.length; ++depth) {
    if (!kPaired && depth % 2 == 0) prefetch_panels(prefetch, panels);
    const Vec right[] = {load_right<kWidens>(panels, depth, 0),
                         load_right<kWidens>(panels, depth, 1)};
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vec x = pin(broadcast(a[i * kRowFloats + depth]));
      sums[i][0] = pinned_fma(x, right[0], sums[i][0]);
      sums[i][1] = pinned_fma(x, right[1], sums[i][1]);
    }
  }
  strip.prefetch = prefetch;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    if (slot + i >= end) break;
    float* c = panels.c + slots[i].row * panels.c_row_stride;
#pragma GCC unroll 2
    for (int j = 0; j < 2; ++j, c += kPanelWidth) {
      Vec sum = sums[i][j] * slots[i].unscale;
      if constexpr (kPaired) {
        sum = fma(sums[i][j] - load(panels.pair_sums + j * kPanelWidth),
                  broadcast(slots[i].unscale), broadcast(-slots[i].pair_sum));
      }
      store(c, panels.pass.start > 0 ? load(c) + sum : sum);
    }
  }
}

template <bool kPaired>
void multiply_slots(const PreparedRows& rows, Index slot, Index end, PanelPair& panels) {
  for (; end - slot > 6; slot += kTileHeight)
    multiply_tile<kPaired, kTileHeight>(rows, slot, end, panels);
  for (; end - slot > 2; slot += 4) multiply_tile<kPaired, 4>(rows, slot, end, panels);
  if (slot < end) multiply_tile<kPaired, 2>(rows, slot, end, panels);
}

/// Fills the panels, if it can while it multiplies the first rows. Returns how many those are.
Index widen(const PreparedRows& rows, Index paired, PanelPair& panels) {
  if (paired >= kTileHeight) {
    multiply_tile<true, kTileHeight, true>(rows, 0, paired, panels);
    return kTileHeight;
  }
  for (Index depth = 0; depth < panels.pass.length; ++depth) {
    load_right<true>(panels, depth, 0);
    load_right<true>(panels, depth, 1);
  }
  return 0;
}

/// Adds one pass to the sums of `piece`, which is a part of `block`.
void multiply_piece(const Gemm& gemm, bool is_half, const PreparedRows& rows, Index number,
                    const Block& block, const Block& piece, float* sums) {
  const PairedPass pass = paired_pass(gemm.k, number);
  const bool is_last = pass.start + pass.length == gemm.k;
  const Index element_bytes = is_half ? 2 : 4;
  const Index column_bytes = (is_half ? round_up(gemm.k, 2) : gemm.k) * element_bytes;
  const auto panel_at = [&](Index column, Index depth) {
    return reinterpret_cast<const std::byte*>(gemm.b) + column * column_bytes +
           depth * kPanelWidth * element_bytes;
  };
  const std::byte* after_block = is_last
                                     ? panel_at(block.column_end < gemm.n ? block.column_end : 0, 0)
                                     : panel_at(block.column_begin, pass.start + pass.length);
  const Index tiles = max(rows.count / kTileHeight, 3);
  for (Index left = piece.column_begin; left < piece.column_end; left += kPairedStripWidth) {
    const Index next = left + kPairedStripWidth;
    const Index second = left + kPanelWidth < gemm.n ? kPanelWidth : 0;
    PanelPair panels{
        reinterpret_cast<const float*>(panel_at(left, pass.start)),
        second * gemm.k,
        gemm.pair_sums + number * pair_sums_stride(gemm.n) + kPanelWidth + left,
        pass,
        sums + left - piece.column_begin,
        piece.row_stride,
        worth_fetching(gemm.destination, block.row_begin, left, is_last ? gemm.m * gemm.n : 0),
        reinterpret_cast<std::uintptr_t>(next < block.column_end ? panel_at(next, pass.start)
                                                                 : after_block),
        ceil_div(3 * kPanelWidth * element_bytes, tiles),
        second * column_bytes};
    const Index paired = __builtin_isnan(panels.pair_sums[0]) ? 0 : rows.paired;
    Index done = 0;
    if (is_half) {
      panels.halves = reinterpret_cast<const Half*>(panels.b);
      panels.halves_stride = second * round_up(gemm.k, 2);
      panels.b = rows.values + kWidenedStart;
      panels.panel_stride = second * pass.length;
      done = widen(rows, paired, panels);
    }
    multiply_slots<true>(rows, done, paired, panels);
    multiply_slots<false>(rows, paired, rows.count, panels);
  }
}

void multiply_block(const Gemm& gemm, RowSource source, bool is_half, const Block& block,
                    float* scratch, Epilogue epilogue) {
  PreparedRows rows;
  rows.values = scratch;
  rows.count = block.row_end - block.row_begin;
  const Index passes = paired_passes(gemm.k);
  for (Index number = 0; number < passes; ++number) {
    prepare_rows(source, block.row_begin, paired_pass(gemm.k, number),
                 gemm.pair_sums[number * pair_sums_stride(gemm.n)], rows);
    for (Index left = block.column_begin; left < block.column_end; left += kPieceColumns) {
      float* sums = scratch + kRowsFloats + (passes > 1 ? left - block.column_begin : 0);
      const Block piece{sums,
                        sums_row_stride(passes > 1 ? kMostHeldColumns : kPieceColumns),
                        block.row_begin,
                        block.row_end,
                        left,
                        min(left + kPieceColumns, block.column_end)};
      multiply_piece(gemm, is_half, rows, number, block, piece, sums);
      if (number + 1 == passes) epilogue(piece);
    }
  }
}

}  // namespace paired_detail

bool takes_paired_product(const Gemm& gemm) {
  return paired_detail::kHasRoom && gemm.pair_sums != nullptr && gemm.m >= kMinPairedRows &&
         uses_paired_products();
}

void paired_product(Context& context, const Gemm& gemm, RowSource rows, Epilogue epilogue,
                    bool is_half) {
  using namespace paired_detail;
  if constexpr (kHasRoom) {
    ProductBlocks blocks;
    blocks.threads = product_threads(context, 1, gemm.m, gemm.n, gemm.k);
    blocks.rows = partition(gemm.m, kTileHeight, kMostRows);
    blocks.columns =
        partition(gemm.n, kPairedStripWidth, paired_passes(gemm.k) > 1 ? kMostHeldColumns : gemm.n);
    share_blocks(blocks, 1, {gemm.m < gemm.n ? 12.0 : 6.0, 16});
    run_tasks(context, blocks.threads, blocks.rows.parts * blocks.columns.parts,
              [&](Index task, float* scratch) {
                multiply_block(gemm, rows, is_half, blocks.block(task, scratch), scratch, epilogue);
              });
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
