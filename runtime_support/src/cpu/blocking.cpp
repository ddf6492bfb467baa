// Chooses the blocks of a matrix product.
#include "cpu/blocking.h"

namespace ingot::INGOT_ABI {

ProductBlocks plan_product(const Context& context, Index batches, Index m, Index n, Index k,
                           Index tile_rows, Index tile_columns) {
  ProductBlocks blocks;
  // Writing an element costs about as much as 16 multiply-adds, and reading B as much as 4 rows.
  const auto elements = static_cast<double>(batches * max(m, 4)) * static_cast<double>(n);
  blocks.threads = useful_threads(context, elements * static_cast<double>(k + 16));

  // Whole register tiles are a little faster, but even shares matter more among threads.
  const Index column_unit = blocks.threads == 1 ? tile_columns : kPanelWidth;
  Partition& columns = blocks.columns = partition(n, column_unit, kMaxBlockColumns);
  // Where B stays in L1 whatever the block's height, a low block keeps the sums there as well.
  const Index width = round_up(min(n, kMaxBlockColumns), kPanelWidth);
  const bool shallow = k * width <= kSmallBlockFloats && m * width > kSmallBlockFloats;
  const Index height = shallow ? min(kSmallBlockFloats / width, kMaxBlockRows) : kMaxBlockRows;
  Partition& rows = blocks.rows = partition(m, tile_rows, height);

  while (blocks.threads > 1 && !is_balanced(batches * rows.parts * columns.parts, blocks.threads)) {
    const bool can_cut_rows = rows.parts < rows.units();
    const bool can_cut_columns = columns.parts < columns.units();
    if (!can_cut_rows && !can_cut_columns) break;
    // Cutting a block's longer side repeats the least reading of the other operand. In a wide
    // product a column counts double, since B comes from memory and A from cache.
    const bool taller = m * columns.parts > (m < n ? 2 : 1) * n * rows.parts;
    ++(can_cut_rows && (taller || !can_cut_columns) ? rows : columns).parts;
  }
  return blocks;
}

}  // namespace ingot::INGOT_ABI
