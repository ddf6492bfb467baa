// How kernels cut their work into cache-sized blocks and hand those to threads.
#ifndef INGOT_SRC_CPU_BLOCKING_H
#define INGOT_SRC_CPU_BLOCKING_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cpu/parallel.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

constexpr Index kScratchFloats = kScratchBytesPerThread / sizeof(float);

/// Half of the smallest L1 data cache in use: a block this big is still there for its epilogue.
constexpr Index kSmallBlockFloats = 4096;

/// The widest block of a depthwise convolution, and its longest strip of pixels.
constexpr Index kMaxBlockChannels = 256;
constexpr int kMaxStrip = 8;
/// All the scratch memory of one on bytes.
constexpr Index kByteDepthwiseFloats = 96 * 1024;

/// [0, size) in `parts` pieces as equal as can be, with boundaries on multiples of `unit`.
struct Partition {
  Index size = 0, unit = 1, parts = 1;

  Index units() const { return ceil_div(size, unit); }
  Index begin(Index part) const {
    if (part == 0) return 0;
    return part >= parts ? size : share_of(units(), part, parts) * unit;
  }
  double mean() const { return static_cast<double>(size) / static_cast<double>(parts); }
  double largest() const { return static_cast<double>(min(ceil_div(units(), parts) * unit, size)); }
};

/// The fewest pieces of at most `limit`, or of one unit if that is more.
inline Partition partition(Index size, Index unit, Index limit) {
  if (size <= limit) return {size, unit, 1};
  return {size, unit, ceil_div(ceil_div(size, unit), max(limit / unit, 1))};
}

/// How many threads a kernel of this many multiply-adds keeps busy for long enough.
inline Index useful_threads(const Context& context, double multiply_adds) {
  const double repaid = multiply_adds / kMinThreadWork;
  return repaid >= context.threads() ? context.threads() : max(static_cast<Index>(repaid), 1);
}

/// The same for `batches` products of [m, k] by [k, n].
inline Index product_threads(const Context& context, Index batches, Index m, Index n, Index k) {
  // Writing an element costs about as much as 16 multiply-adds, and reading B as much as 4 rows.
  const auto elements = static_cast<double>(batches * max(m, 4)) * static_cast<double>(n);
  return useful_threads(context, elements * static_cast<double>(k + 16));
}

/// Whether `tasks` of equal size leave `threads` idle for under a twentieth of the time.
inline bool is_balanced(Index tasks, Index threads) {
  return round_up(tasks, threads) * 19 <= tasks * 20;
}

/// Calls `task(index, scratch)` for each index below `count`, in order if `threads` is 1.
template <typename Task>
void run_tasks(Context& context, Index threads, Index count, const Task& task) {
  if (threads == 1 || count == 1) {
    for (Index index = 0; index < count; ++index) task(index, context.scratch(0));
    return;
  }
  context.executor().run(count,
                         [&](Index index, int thread) { task(index, context.scratch(thread)); });
}

// A block's sums, one pass of A and the panels in flight share a 512 KiB L2 cache.
constexpr Index kMaxBlockRows = 240;
constexpr Index kMaxBlockColumns = 192;
constexpr Index kMaxPassDepth = 512;

/// Rows of sums are a panel longer than they need be, or they would share a few cache sets.
constexpr Index kSumsFloats = kMaxBlockRows * (kMaxBlockColumns + kPanelWidth);
constexpr Index sums_row_stride(Index columns) {
  return (ceil_div(columns, kPanelWidth) | 1) * kPanelWidth;
}

/// The blocks of a matrix product's result; each is one task.
struct ProductBlocks {
  Partition rows, columns;
  Index threads = 1;

  /// Blocks are numbered along each row of blocks, so that consecutive ones share their A.
  Block block(Index index, const float* sums) const {
    const Index row = index / columns.parts;
    const Index column = index % columns.parts;
    const Index left = columns.begin(column);
    const Index right = columns.begin(column + 1);
    return {sums, sums_row_stride(right - left), rows.begin(row), rows.begin(row + 1), left, right};
  }
};

/// The part of `whole` from `row` and `column` on. There is none if a result of that many
/// `elements` likely stays in L2.
inline Destination worth_fetching(Destination whole, Index row, Index column, Index elements) {
  if (whole.values == nullptr || elements < kMinFetchedResult) return {};
  return {whole.values + row * whole.row_stride + column, whole.row_stride};
}

/// What it costs to cut a product finer.
struct CutCosts {
  double extra_rows;     ///< Reading a block's B takes as long as this many more rows would.
  double extra_columns;  ///< Likewise for reading and preparing its A.
};

/// Cuts `blocks` finer if that lets their threads finish `batches` such products sooner.
void share_blocks(ProductBlocks& blocks, Index batches, const CutCosts& costs);

/// Plans `batches` products of [m, k] by [k, n], for a register tile of the given shape.
ProductBlocks plan_product(const Context& context, Index batches, Index m, Index n, Index k,
                           Index tile_rows, Index tile_columns);

}  // namespace ingot::INGOT_ABI

#endif
