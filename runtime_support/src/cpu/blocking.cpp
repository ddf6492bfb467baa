// Chooses the blocks of a matrix product.
#include "cpu/blocking.h"

namespace ingot::INGOT_ABI {
namespace {

/// When the last thread finishes, in units of one element's work.
double finishing_time(const ProductBlocks& blocks, Index batches, const CutCosts& costs) {
  const auto cost = [&](double rows, double columns) {
    return (rows + costs.extra_rows) * (columns + costs.extra_columns);
  };
  const Index turns = ceil_div(batches * blocks.rows.parts * blocks.columns.parts, blocks.threads);
  return cost(blocks.rows.largest(), blocks.columns.largest()) +
         static_cast<double>(turns - 1) * cost(blocks.rows.mean(), blocks.columns.mean());
}

}  // namespace

void share_blocks(ProductBlocks& blocks, Index batches, const CutCosts& costs) {
  const Index threads = blocks.threads;
  if (threads == 1) return;
  const Index fewest_columns = blocks.columns.parts;
  // Among `threads` consecutive counts of rows, one shares out evenly.
  const Index most_rows = min(blocks.rows.units(), blocks.rows.parts + threads - 1);
  double soonest = finishing_time(blocks, batches, costs);
  for (ProductBlocks trial = blocks; trial.rows.parts <= most_rows; ++trial.rows.parts) {
    const Index bands = batches * trial.rows.parts;
    const Index fewest_turns = ceil_div(bands * fewest_columns, threads);
    for (Index turns = fewest_turns; turns <= fewest_turns + 1; ++turns) {
      trial.columns.parts = min(turns * threads / bands, trial.columns.units());
      const double time = finishing_time(trial, batches, costs);
      if (time >= soonest) continue;
      soonest = time;
      blocks = trial;
    }
  }
}

ProductBlocks plan_product(const Context& context, Index batches, Index m, Index n, Index k,
                           Index tile_rows, Index tile_columns) {
  ProductBlocks blocks;
  blocks.threads = product_threads(context, batches, m, n, k);
  // Whole register tiles are a little faster, but even shares matter more among threads.
  const bool is_alone = blocks.threads == 1;
  blocks.columns = partition(n, is_alone ? tile_columns : kPanelWidth, kMaxBlockColumns);
  // Where B stays in L1 whatever the block's height, a low block keeps the sums there as well.
  const Index width = round_up(min(n, kMaxBlockColumns), kPanelWidth);
  const bool shallow = k * width <= kSmallBlockFloats && m * width > kSmallBlockFloats;
  const Index height = shallow ? min(kSmallBlockFloats / width, kMaxBlockRows) : kMaxBlockRows;
  blocks.rows = partition(m, tile_rows, height);
  // In a wide product B comes from memory, and A from cache.
  share_blocks(blocks, batches, {m < n ? 12.0 : 6.0, 6});
  return blocks;
}

}  // namespace ingot::INGOT_ABI
