// Chooses the blocks of a matrix product.
#include "cpu/blocking.h"

namespace ingot {

ProductBlocks plan_product(const Context& context, Index batches, Index m, Index n, Index k,
                           Index tile_rows, Index tile_columns) {
  ProductBlocks blocks;
  Partition& rows = blocks.rows;
  Partition& columns = blocks.columns;
  columns = partition(n, n > kMaxBlockColumns ? tile_columns : kPanelWidth, kMaxBlockColumns);
  // Where B stays in L1 whatever the block's height, a low block keeps the sums there as well.
  const Index width = round_up(min(n, kMaxBlockColumns), kPanelWidth);
  const bool shallow = k * width <= kSmallBlockFloats && m * width > kSmallBlockFloats;
  rows = partition(m, tile_rows,
                   shallow ? min(kSmallBlockFloats / width, kMaxBlockRows) : kMaxBlockRows);

  // Writing an element costs about as much as 16 multiply-adds, and reading B as much as 4 rows.
  const auto elements = static_cast<double>(batches * max(m, 4)) * static_cast<double>(n);
  blocks.threads = useful_threads(context, elements * static_cast<double>(k + 16));
  while (blocks.threads > 1 && !is_balanced(batches * rows.parts * columns.parts, blocks.threads)) {
    // Cutting the longer side repeats the least reading of the other operand.
    const bool can_cut_rows = rows.parts < rows.units();
    const bool can_cut_columns = columns.parts < columns.units();
    if (!can_cut_rows && !can_cut_columns) break;
    const bool taller = m * columns.parts > n * rows.parts &&
                        (m > n || rows.parts > 1 || columns.parts * 2 > columns.units());
    ++(can_cut_rows && (taller || !can_cut_columns) ? rows : columns).parts;
  }
  return blocks;
}

}  // namespace ingot
