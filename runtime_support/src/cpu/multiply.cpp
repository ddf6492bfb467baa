// The register tiles of the matrix product, and how a product is cut into them.
#ifndef INGOT_TARGET
#define INGOT_TARGET_SOURCE "cpu/multiply.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

constexpr int kUnroll = 4;

/// Steps of depth between prefetches. With 2, two tiles are enough to fetch all of the next strip.
constexpr int kPrefetchPeriod = 2;
constexpr Index kPanelRowBytes = kPanelWidth * sizeof(float);

/// A tile of few rows takes more panels, to have enough independent sums to hide the FMA latency.
constexpr int max_panels(int rows) {
  if (rows == 1) return kVectorsPerPanel == 4 && kVectorRegisters == 16 ? 2 : 4;
  const int fitting = (kVectorRegisters - 1) / ((rows + 1) * kVectorsPerPanel);
  return rows <= 3 || (kLanes == 16 && rows <= 6) ? max(min(fitting, 4), 1) : kTilePanels;
}

/// Tiles of one shape, one below the other.
struct Strip {
  Index row, tiles, panel;
  /// What to prefetch, a little in each unrolled step, so that memory is never asked for a burst.
  /// It is an integer since it may run past the weights.
  std::uintptr_t prefetch;
  Index prefetch_step;
};

template <int kRows, int kVectors>
INGOT_INLINE void add_outer_product(Vec (&sums)[kRows][kVectors], const float* const (&a)[kRows],
                                    Index depth, const float* b, Index panel_stride) {
  Vec right[kVectors];
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) right[j] = pin(load_packed(b, panel_stride, j));
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    const Vec left = broadcast(a[i][depth]);
    if constexpr (kVectors == 1) {  // The broadcast folds into the FMA.
      sums[i][0] = pin(fma(left, right[0], sums[i][0]));
    } else {
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) sums[i][j] = pinned_fma(left, right[j], sums[i][j]);
    }
  }
}

template <bool kAccumulate, int kRows, int kVectors>
INGOT_INLINE void store_tile(const Vec (&sums)[kRows][kVectors], float* c, Index row_stride) {
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i, c += row_stride) {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      store(c + j * kLanes, kAccumulate ? sums[i][j] + load(c + j * kLanes) : sums[i][j]);
    }
  }
}

template <int kPanels>
INGOT_INLINE void prefetch_panels(std::uintptr_t address, Index panel_stride) {
#pragma GCC unroll 4
  for (int panel = 0; panel < kPanels; ++panel) {
    prefetch_line(address + panel * panel_stride * sizeof(float));
  }
}

template <int kRows, int kPanels>
INGOT_INLINE void prefetch_tile(Destination matrix, Index row, Index column) {
  const float* values = matrix.values + row * matrix.row_stride + column;
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i, values += matrix.row_stride) {
#pragma GCC unroll 4
    for (int j = 0; j < kPanels; ++j) prefetch_line(values + j * kPanelWidth);
  }
}

template <int kRows, int kVectors>
void multiply_strip(const Product& product, Strip& strip) {
  constexpr int kPanels = ceil_div(kVectors, kVectorsPerPanel);
  const Index length = product.length;
  const Index panel_stride = product.panel_stride;
  const Index prefetch_step = strip.prefetch_step;
  std::uintptr_t prefetch = strip.prefetch;
  const Index end = strip.row + strip.tiles * kRows;
  for (Index row = strip.row; row < end; row += kRows) {
    Vec sums[kRows][kVectors] = {};
    if (product.destination.values != nullptr) {
      prefetch_tile<kRows, kPanels>(product.destination, row, strip.panel * kPanelWidth);
    }
    const float* b = product.b + strip.panel * panel_stride;
    const float* const* table = product.a + row;
    Index segments = product.segments;
    do {
      const float* a[kRows];
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) a[i] = table[i];
      Index depth = 0;
      for (; depth + kUnroll <= length; depth += kUnroll) {
#pragma GCC unroll 4
        for (int step = 0; step < kUnroll; ++step, b += kPanelWidth) {
          if (step % kPrefetchPeriod == 0) {
            prefetch_panels<kPanels>(prefetch, panel_stride);
            prefetch += prefetch_step;
          }
          add_outer_product(sums, a, depth + step, b, panel_stride);
        }
      }
#pragma GCC unroll 1
      for (; depth < length; ++depth, b += kPanelWidth) {
        add_outer_product(sums, a, depth, b, panel_stride);
      }
      table += product.rows;
    } while (--segments > 0);
    float* c = product.c + row * product.c_row_stride + strip.panel * kPanelWidth;
    if (product.accumulate) {
      store_tile<true>(sums, c, product.c_row_stride);
    } else {
      store_tile<false>(sums, c, product.c_row_stride);
    }
  }
  strip.row = end;
  strip.prefetch = prefetch;
}

using StripKernel = void (*)(const Product&, Strip&);

template <int... kShape>
StripKernel find_kernel(Index rows, Index panels, std::integer_sequence<int, kShape...> /*all*/) {
  static constexpr StripKernel kKernels[] = {
      &multiply_strip<kShape / 4 + 1,
                      min(kShape % 4 + 1, max_panels(kShape / 4 + 1)) * kVectorsPerPanel>...};
  return kKernels[(rows - 1) * 4 + panels - 1];
}

StripKernel find_kernel(Index rows, Index panels) {
  return find_kernel(rows, panels, std::make_integer_sequence<int, kTileRows * 4>{});
}

/// Where B's next panels lie.
void prefetch_b(const Product& product, Index width, Index tiles, Strip& strip) {
  const bool cold = product.next_b != nullptr;
  const float* ahead = product.b + (strip.panel + (cold ? width : 0)) * product.panel_stride;
  if (cold && strip.panel + width == product.panels) ahead = product.next_b;
  strip.prefetch = reinterpret_cast<std::uintptr_t>(ahead);
  strip.prefetch_step =
      cold ? ceil_div(kPrefetchPeriod * kPanelRowBytes, max(tiles, kPrefetchPeriod)) : 0;
}

/// The share of the next A that falls to these panels.
void prefetch_a(const Product& product, Index width, Index tiles, Strip& strip) {
  const Index column_bytes = product.rows * Index{sizeof(float)};
  strip.prefetch = reinterpret_cast<std::uintptr_t>(product.next_a) +
                   column_bytes * product.length * strip.panel / product.panels;
  strip.prefetch_step = ceil_div(kPrefetchPeriod * column_bytes * width, tiles * product.panels);
}

/// Multiplies every row by `width` panels, in tiles of nearly equal height, since a short last one
/// would wait on the FMA latency.
template <typename FindKernel>
INGOT_INLINE void multiply_panels(const Product& product, Index panel, Index width, Index tiles,
                                  Index height, FindKernel kernel_for_height) {
  const Index short_tiles = tiles * height - product.rows;
  Strip strip{0, tiles - short_tiles, panel, 0, 0};
  if (product.next_a != nullptr) {
    prefetch_a(product, width, tiles, strip);
  } else {
    prefetch_b(product, width, tiles, strip);
  }
  kernel_for_height(height)(product, strip);
  if (short_tiles == 0) return;
  strip.tiles = short_tiles;
  kernel_for_height(height - 1)(product, strip);
}

}  // namespace

void multiply(const Product& product) {
  if (product.rows == 0) return;
  // Four panels in lower tiles take fewer loads than two strips of two.
  const bool is_square = kLanes == 16 && product.panels % 4 == 0 && product.panels % 3 != 0;
  const Index tiles = ceil_div(product.rows, is_square ? 6 : kTileRows);
  const Index height = tiles == 1 ? product.rows : ceil_div(product.rows, tiles);
  const Index widest = max_panels(static_cast<int>(height));
  // With half a panel to a register, tiles of 4 or 3 rows can skip the last half.
  const bool skips_half = kVectorsPerPanel == 2 && product.ends_in_half_panel &&
                          product.panels >= 2 && product.rows >= 6;
  const Index whole_panels = product.panels - (skips_half ? 2 : 0);
  for (Index panel = 0; panel < whole_panels;) {
    const Index left = whole_panels - panel;
    const Index width = left == widest + 1 ? ceil_div(left, 2) : min(left, widest);
    multiply_panels(product, panel, width, tiles, height,
                    [width](Index rows) { return find_kernel(rows, width); });
    panel += width;
  }
  if constexpr (kVectorsPerPanel == 2) {
    if (!skips_half) return;
    const Index low_tiles = ceil_div(product.rows, 4);
    multiply_panels(
        product, whole_panels, 2, low_tiles, ceil_div(product.rows, low_tiles),
        [](Index rows) { return rows == 4 ? &multiply_strip<4, 3> : &multiply_strip<3, 3>; });
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
