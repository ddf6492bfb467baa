// The register tile of every product with narrow weights. Included inside each target region, after
// cpu/narrow_product.h, so it has no guard.
//
// An `Arithmetic` says how a line of B meets a row of A. It takes the line in kParts parts, for
// each of which a row has a 32-bit word. Whatever they hold, registers have the type Vec.
//
//   kLineDepth, kParts, kRowBytes
//   kDepthUnit                       a row's length is padded to a multiple of this
//   Vec start(row)                   what a row's sums start from
//   Index word(step, part)           where in a row that word lies
//   Vec right(line, vector, part)    the same part of one vector of a panel's columns
//   Vec add_product(sum, left, right)
//   Vec finish(sum, row, scales, earlier)
//   kRunLines                        if not zero, sums start anew after this many lines:
//   Vec run_start(row, run)          from this
//   void end_run(total, sum, row, run)
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// 6x64 on AVX-512, 5x16 on AVX2 and NEON, and 2x16 elsewhere.
constexpr int kNarrowTileRows = kLanes == 16 ? 6 : kLanes == 8 || kVectorRegisters == 32 ? 5 : 2;
static_assert(kNarrowTileRows <= kMostNarrowTileRows);

/// A single row takes more panels, to have enough independent sums to hide their latency.
constexpr int narrow_tile_panels(Index rows) {
  return kLanes == 16 ? 4 : rows == 1 && kNarrowTileRows > 2 ? 2 : 1;
}

INGOT_INLINE Vec load_raw(const std::byte* source) {
  Vec value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <typename Value>
INGOT_INLINE void store_raw(std::byte* target, Value value) {
  __builtin_memcpy(target, &value, sizeof value);
}

INGOT_INLINE Vec broadcast_word(const std::byte* source) {
  float word = 0;
  __builtin_memcpy(&word, source, sizeof word);
  return broadcast(word);
}

/// Calls `write(position, vector)` on the elements of `runs`, in order, and then on one vector of
/// zeros. The spare lanes of a run's last vector are zero. Returns the number of elements.
template <typename Writer>
INGOT_INLINE Index write_runs(const float* values, RowRuns runs, const Writer& write) {
  Index position = 0;
  for (const RowRun run : runs) {
    if (run.offset == RowRun::kPadding) {
      for (Index i = 0; i < run.count; i += kLanes) write(position + i, Vec{});
    } else {
      const float* source = values + run.offset;
      Index i = 0;
#pragma GCC unroll 4
      for (; i + kLanes <= run.count; i += kLanes) write(position + i, load(source + i));
      if (i < run.count) write(position + i, load_partial(source + i, run.count - i));
    }
    position += run.count;
  }
  write(position, Vec{});
  return position;
}

struct FloatWriter {
  std::byte* row;

  INGOT_INLINE void operator()(Index position, Vec value) const {
    store_raw(row + position * 4, value);
  }
};

/// Tiles of one shape, one below the other.
struct NarrowTiles {
  Index row, count, panel;
  /// What to prefetch, a little in each step, so that memory is never asked for a burst.
  std::uintptr_t prefetch;
  Index prefetch_step;
};

template <typename Arithmetic, int kRows, int kVectors>
INGOT_INLINE void add_line(Vec (&sums)[kRows][kVectors], const std::byte* a, const std::byte* b,
                           Index b_stride) {
#pragma GCC unroll 4
  for (int part = 0; part < Arithmetic::kParts; ++part) {
    Vec right[kVectors];
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      right[j] =
          pin(Arithmetic::right(b + j / kVectorsPerPanel * b_stride, j % kVectorsPerPanel, part));
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const Vec left =
          pin(broadcast_word(a + i * Arithmetic::kRowBytes + Arithmetic::word(0, part)));
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = pin(Arithmetic::add_product(sums[i][j], left, right[j]));
      }
    }
  }
}

/// Adds kRunLines lines to `totals`, for which no registers are left.
template <typename Arithmetic, int kRows, int kVectors>
INGOT_INLINE void add_run(Vec (&totals)[kRows][kVectors], const std::byte* a, Index step,
                          const std::byte* b, Index b_stride) {
  Vec sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
    for (Vec& sum : sums[i])
      sum = Arithmetic::run_start(a + i * Arithmetic::kRowBytes, step / Arithmetic::kRunLines);
  }
#pragma GCC unroll 8
  for (int line = 0; line < Arithmetic::kRunLines; ++line)
    add_line<Arithmetic>(sums, a + Arithmetic::word(step + line, 0), b + line * kLineBytes,
                         b_stride);
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j)
      Arithmetic::end_run(totals[i][j], sums[i][j], a + i * Arithmetic::kRowBytes,
                          step / Arithmetic::kRunLines);
  }
}

template <typename Arithmetic, bool kAccumulate, int kRows, int kVectors>
INGOT_INLINE void finish_tile(const Vec (&sums)[kRows][kVectors], const NarrowStrip& strip,
                              Index row, Index panel) {
  const Index row_stride = strip.c_row_stride;
  const Index panel_bytes = strip.panel_bytes;
  const std::byte* a = strip.a + row * Arithmetic::kRowBytes;
  const std::byte* scales = strip.scales + panel * panel_bytes;
  float* c = strip.c + row * row_stride + panel * kPanelWidth;
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i, c += row_stride, a += Arithmetic::kRowBytes) {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      const std::byte* own =
          scales + j / kVectorsPerPanel * panel_bytes + j % kVectorsPerPanel * sizeof(Vec);
      store(c + j * kLanes,
            Arithmetic::finish(sums[i][j], a, own, kAccumulate ? load(c + j * kLanes) : -Vec{}));
    }
  }
}

template <typename Arithmetic, int kRows, int kPanels>
void multiply_tiles(const NarrowStrip& strip, NarrowTiles& tiles) {
  const Index steps = round_up(strip.length, Arithmetic::kDepthUnit) / Arithmetic::kLineDepth;
  const Index b_stride = strip.b_stride;
  const Index panel_bytes = strip.panel_bytes;
  const Index prefetch_step = tiles.prefetch_step;
  std::uintptr_t prefetch = tiles.prefetch;
  const Index end = tiles.row + tiles.count * kRows;
  for (Index row = tiles.row; row < end; row += kRows) {
    if (const float* result = strip.destination.values) {
      result += row * strip.destination.row_stride + tiles.panel * kPanelWidth;
#pragma GCC unroll 1
      for (int i = 0; i < kRows; ++i, result += strip.destination.row_stride) {
#pragma GCC unroll 4
        for (int j = 0; j < kPanels; ++j) prefetch_line(result + j * kPanelWidth);
      }
    }
    const std::byte* a = strip.a + row * Arithmetic::kRowBytes;
    const std::byte* b = strip.b + tiles.panel * b_stride;
    Vec sums[kRows][kPanels * kVectorsPerPanel];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
      for (Vec& sum : sums[i]) sum = Arithmetic::start(a + i * Arithmetic::kRowBytes);
    }
    constexpr int kLines = Arithmetic::kRunLines > 0 ? Arithmetic::kRunLines : 1;
#pragma GCC unroll 1
    for (Index step = 0; step < steps; step += kLines, b += kLines * kLineBytes) {
#pragma GCC unroll 8
      for (int line = 0; line < kLines; ++line, prefetch += prefetch_step) {
#pragma GCC unroll 4
        for (int j = 0; j < kPanels; ++j) prefetch_line(prefetch + j * panel_bytes);
      }
      if constexpr (Arithmetic::kRunLines > 0) {
        add_run<Arithmetic>(sums, a, step, b, b_stride);
      } else {
        add_line<Arithmetic>(sums, a + Arithmetic::word(step, 0), b, b_stride);
      }
    }
    if (strip.accumulate) {
      finish_tile<Arithmetic, true>(sums, strip, row, tiles.panel);
    } else {
      finish_tile<Arithmetic, false>(sums, strip, row, tiles.panel);
    }
  }
  tiles.row = end;
  tiles.prefetch = prefetch;
}

/// `panels` is 1, 2 or 4.
template <typename Arithmetic, int... kShape>
INGOT_INLINE void multiply_shape(Index rows, Index panels, const NarrowStrip& strip,
                                 NarrowTiles& tiles,
                                 std::integer_sequence<int, kShape...> /*all*/) {
  static constexpr void (*kKernels[])(const NarrowStrip&, NarrowTiles&) = {
      &multiply_tiles<Arithmetic, kShape / 3 + 1,
                      min(1 << kShape % 3, narrow_tile_panels(kShape / 3 + 1))>...};
  kKernels[(rows - 1) * 3 + panels / 2](strip, tiles);
}

/// Each element is summed in order of depth, so its bits do not depend on the tiling.
template <typename Arithmetic>
void multiply_narrow_strip(const NarrowStrip& strip) {
  static_assert(Arithmetic::kRowBytes <= kMostPackedRowBytes);
  constexpr auto kShapes = std::make_integer_sequence<int, kNarrowTileRows * 3>{};
  // Tiles of nearly equal height, since a short last one would wait on the latency of its sums.
  const Index count = ceil_div(strip.rows, kNarrowTileRows);
  const Index height = ceil_div(strip.rows, count);
  const Index short_tiles = count * height - strip.rows;
  const Index prefetch_step = ceil_div(strip.next_bytes_per_line, count);
  Index width = narrow_tile_panels(height);
  for (Index panel = 0; panel < strip.panels; panel += width) {
    while (panel + width > strip.panels) width /= 2;
    NarrowTiles tiles{0, count - short_tiles, panel, strip.next_b + panel * strip.panel_bytes,
                      prefetch_step};
    multiply_shape<Arithmetic>(height, width, strip, tiles, kShapes);
    if (short_tiles > 0) {
      tiles.count = short_tiles;
      multiply_shape<Arithmetic>(height - 1, width, strip, tiles, kShapes);
    }
  }
}

/// The part of an Arithmetic whose sums are plain floats, two depths to a line.
struct FloatSums {
  static constexpr Index kLineDepth = 2, kDepthUnit = kLineDepth;
  static constexpr Index kPassDepth = kLineDepth * kPassLines;
  static constexpr int kRunLines = 0;

  static INGOT_INLINE Vec start(const std::byte* /*row*/) { return Vec{}; }
  static INGOT_INLINE Vec finish(Vec sum, const std::byte* /*row*/, const std::byte* /*scales*/,
                                 Vec earlier) {
    return sum + earlier;
  }
};

/// The same for float32 rows, which meet weights that `right` widens.
struct FloatRows : FloatSums {
  static constexpr int kParts = 2;
  static constexpr Index kRowBytes = kPassDepth * 4 + kLineBytes;

  static INGOT_INLINE Index word(Index step, int part) { return step * 8 + part * 4; }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return pinned_fma(left, right, sum);
  }
  static void pack_row(const NarrowFormat& /*format*/, const float* values, RowRuns runs,
                       std::byte* packed) {
    write_runs(values, runs, FloatWriter{packed});
  }
};

template <typename Arithmetic>
constexpr NarrowFormat kHalfFormat{kHalfLayout,           Arithmetic::kPassDepth,
                                   Arithmetic::kRowBytes, kNarrowTileRows,
                                   Arithmetic::pack_row,  multiply_narrow_strip<Arithmetic>};

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
