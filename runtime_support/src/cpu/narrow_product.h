// The matrix product under every kernel with narrow weights. Each thread converts a block of rows
// of A once, into its scratch memory, and multiplies that by one strip of panels after another.
#ifndef INGOT_SRC_CPU_NARROW_PRODUCT_H
#define INGOT_SRC_CPU_NARROW_PRODUCT_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/narrow_arguments.h>

#include "cpu/narrow_layout.h"

namespace ingot::INGOT_ABI {

constexpr Index kStripPanels = 4;

/// The lines of a panel in one pass over the depth, at most. A row of A that is quantized has a
/// scale for each pass.
constexpr Index kPassLines = 192;

/// What a packer or a strip may use for itself: a strip's weights for one pass.
constexpr Index kNarrowWorkspaceBytes = kStripPanels * kPassLines * kLineBytes;

constexpr Index kStripColumns = kStripPanels * kPanelWidth;

// The packed rows share an L2 cache with a block's sums and two strips of weights.
constexpr Index kPackedRowsBytes = Index{448} << 10;
constexpr Index kNarrowBlockRows = 192;
/// A block has this many strips, or more if it has no more rows than any register tile.
constexpr Index kBlockStrips = 3, kLowBlockStrips = 12, kMostNarrowTileRows = 6;

/// No format takes more for a row of A in one pass, and none cuts its passes shorter.
constexpr Index kMostPackedRowBytes = 3584, kLeastPassDepth = 2 * kPassLines;

/// c = a b, or c += a b, for one pass and up to kStripPanels panels.
struct NarrowStrip {
  Index rows = 0, panels = 0, length = 0;
  const std::byte* a = nullptr;  ///< Packed rows.
  const std::byte* b = nullptr;  ///< Where this pass starts in the first panel.
  Index b_stride = 0;
  const std::byte* scales = nullptr;  ///< Where the first panel starts.
  Index panel_bytes = 0;
  float* c = nullptr;  ///< Whole panels are written.
  Index c_row_stride = 0;
  bool accumulate = false;
  /// The `b` of the next strip, to prefetch, and how many bytes of each panel for a line of this
  /// one. It is an integer since it may lie past the weights.
  std::uintptr_t next_b = 0;
  Index next_bytes_per_line = kLineBytes;
  Destination destination;  ///< If set, each tile first prefetches its own part of this.
  std::byte* workspace = nullptr;
  /// For an archive's own levels: their factors, and where in those the strip starts.
  const LevelFactors* factors = nullptr;
  Index first_panel = 0, depth = 0, k = 0;
};

/// Consecutive elements of a row of A, from `offset` on.
struct RowRun {
  static constexpr Index kPadding = -1;  ///< The offset of a run that stands for zeros.
  Index offset = 0, count = 0;
};

/// One pass of one row of A, in pieces.
struct RowRuns {
  const RowRun* first = nullptr;
  Index count = 0;

  const RowRun* begin() const { return first; }
  const RowRun* end() const { return first + count; }
};

/// An encoding, as one instruction set multiplies it.
struct NarrowFormat {
  NarrowLayout layout;
  Index pass_depth;  ///< At most; a multiple of kDepthBlock.
  Index row_bytes;   ///< From one packed row to the next.
  Index tile_rows;
  void (*pack_row)(const NarrowFormat& format, const float* values, RowRuns runs,
                   std::byte* packed);
  void (*multiply)(const NarrowStrip& strip);
  const LevelFactors* factors = nullptr;
};

/// Asks for one pass of some rows of A.
struct PackRequest {
  Index batch = 0, first_row = 0, rows = 0, depth = 0, length = 0;
  std::byte* packed = nullptr;     ///< For rows that are NarrowFormat::row_bytes apart.
  std::byte* workspace = nullptr;  ///< kNarrowWorkspaceBytes.
};

/// Products of [m, k] by [k, n].
struct NarrowProduct {
  Index m = 0, n = 0, k = 0;
  Index outer_batches = 1, inner_batches = 1;
  const void* b = nullptr;
  Index b_outer_stride = 0, b_inner_stride = 0;  ///< In matrices.
  /// Whether results lie side by side, as a convolution's groups do, or one below the other.
  bool side_by_side = false;
  Destination destination{};
};

/// The bits of a row of the result depend on nothing but that row of A, and B.
void multiply_narrow(Context& context, const NarrowFormat& format, const NarrowProduct& product,
                     FunctionRef<void(const PackRequest&)> pack, Epilogue epilogue);

void run_narrow_gemm(Context& context, const NarrowFormat& format, const NarrowGemm& gemm,
                     Epilogue epilogue);

void run_narrow_lookup(Context& context, const NarrowLayout& layout, BlockDecoder decode,
                       const NarrowLookup& lookup, Epilogue epilogue);

}  // namespace ingot::INGOT_ABI

#endif
