// Batched matrix multiplication.
#ifndef INGOT_TARGET
#include <ingot/cpu/pair_sums.h>

#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/gemm.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"
#include "cpu/paired_product.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

static_assert(kSumsFloats + kMaxPassDepth * kMaxBlockColumns <= kScratchFloats);

/// Whether A is one long stream from beyond L2, and B so small that it never leaves that cache.
bool streams_rows(const Gemm& gemm) {
  return gemm.a_row_stride == gemm.k && gemm.k <= kMaxPassDepth && gemm.n <= kMaxBlockColumns &&
         gemm.k * gemm.n <= 4 * kSmallBlockFloats && gemm.m * gemm.k >= kMinFetchedResult;
}

/// Computes one block of one batch's product into `scratch`, in passes over the depth.
void compute_block(const Gemm& gemm, const float* a, const float* b, const Block& block,
                   Destination destination, float* scratch) {
  const float* table[kMaxBlockRows];
  const Index columns = block.column_end - block.column_begin;
  Product product;
  product.rows = block.row_end - block.row_begin;
  set_columns(product, columns);
  product.a = table;
  product.c = scratch;
  product.c_row_stride = block.row_stride;

  const Partition passes = partition(gemm.k, kPanelWidth, kMaxPassDepth);
  for (Index pass = 0, depth = 0; pass < passes.parts; ++pass, depth += product.length) {
    product.length = passes.begin(pass + 1) - depth;
    product.accumulate = pass > 0;
    list_rows(table, product.rows, a + block.row_begin * gemm.a_row_stride + depth,
              gemm.a_row_stride);
    if (gemm.b_is_packed) {
      product.panel_stride = gemm.k * kPanelWidth;
      product.b = b + block.column_begin * gemm.k + depth * kPanelWidth;
      const Index next_column = block.column_end < gemm.n ? block.column_end : 0;
      product.next_b = pass + 1 < passes.parts ? product.b + product.length * kPanelWidth
                                               : b + next_column * gemm.k;
      if (streams_rows(gemm) && block.row_end < gemm.m) product.next_a = a + block.row_end * gemm.k;
    } else {
      float* packed = scratch + product.rows * block.row_stride;
      pack({b + depth * gemm.b_row_stride + block.column_begin * gemm.b_column_stride,
            product.length, columns, gemm.b_row_stride, gemm.b_column_stride},
           1, packed);
      product.panel_stride = product.length * kPanelWidth;
      product.b = packed;
    }
    if (pass + 1 == passes.parts) product.destination = destination;
    multiply(product);
  }
}

}  // namespace

void gemm(Context& context, const Gemm& arguments, Epilogue epilogue) {
  const Gemm& gemm = arguments;
  const Index batches = gemm.outer_batches * gemm.inner_batches;
  if (batches == 0 || gemm.m == 0 || gemm.n == 0) return;
  if (batches == 1 && gemm.b_is_packed && is_small_row(gemm.m, gemm.n, gemm.k)) {
    gemm_row(context, gemm, epilogue);
    return;
  }
  if (takes_paired_product(gemm)) {
    const auto in_place = [&](Index row, const PairedPass& pass, float* /*room*/) {
      const float* values = gemm.a + row * gemm.a_row_stride + pass.start;
      const Index ahead = min(2, gemm.m - 1 - row) * gemm.a_row_stride;
      for (Index j = 0; j < pass.length; j += kPanelWidth) prefetch_line(values + ahead + j);
      return values;
    };
    paired_product(context, gemm, in_place, epilogue);
    return;
  }
  const ProductBlocks blocks =
      plan_product(context, batches, gemm.m, gemm.n, gemm.k, kTileRows, kTilePanels * kPanelWidth);
  const Index per_batch = blocks.rows.parts * blocks.columns.parts;
  run_tasks(context, blocks.threads, batches * per_batch, [&](Index task, float* scratch) {
    const Index batch = task / per_batch;
    const Index outer = batch / gemm.inner_batches;
    const Index inner = batch % gemm.inner_batches;
    Block block = blocks.block(task % per_batch, scratch);
    const Destination destination =
        worth_fetching(gemm.destination, batch * gemm.m + block.row_begin, block.column_begin,
                       batches * gemm.m * gemm.n);
    compute_block(gemm, gemm.a + outer * gemm.a_outer_stride + inner * gemm.a_inner_stride,
                  gemm.b + outer * gemm.b_outer_stride + inner * gemm.b_inner_stride, block,
                  destination, scratch);
    block.row_begin += batch * gemm.m;
    block.row_end += batch * gemm.m;
    epilogue(block);
  });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
