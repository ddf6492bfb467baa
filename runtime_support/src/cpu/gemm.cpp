// Batched matrix multiplication.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/gemm.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

static_assert(kSumsFloats + kMaxPassDepth * kMaxBlockColumns <= kScratchFloats);

/// Computes one block of one batch's product into `scratch`, in passes over the depth.
void compute_block(const Gemm& gemm, const float* a, const float* b, const Block& block,
                   Destination destination, float* scratch) {
  const float* table[kMaxBlockRows];
  const Index columns = block.column_end - block.column_begin;
  Product product;
  product.rows = block.row_end - block.row_begin;
  product.panels = ceil_div(columns, kPanelWidth);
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

/// One row times `kPanels` packed panels. Interleaved partial sums hide the FMA latency.
template <int kPanels>
INGOT_INLINE void multiply_row(const float* a, const float* b, Index k, float* c) {
  constexpr int kWays = kLanes == 4 ? 2 : 4;
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  Vec sums[kWays][kVectors] = {};
  Index depth = 0;
  for (; depth + kWays <= k; depth += kWays) {
#pragma GCC unroll 4
    for (int way = 0; way < kWays; ++way) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        const Vec right = load_packed(b + (depth + way) * kPanelWidth, k * kPanelWidth, j);
        sums[way][j] = fma(broadcast(a[depth + way]), right, sums[way][j]);
      }
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) {
    Vec sum = sums[0][j] + sums[1][j];
    if constexpr (kWays == 4) sum += sums[kWays - 2][j] + sums[kWays - 1][j];
    for (Index p = depth; p < k; ++p) {
      sum = fma(broadcast(a[p]), load_packed(b + p * kPanelWidth, k * kPanelWidth, j), sum);
    }
    store(c + j * kLanes, sum);
  }
}

/// A small layer at batch size one takes less time than planning its blocks would.
bool is_small_row(const Gemm& gemm) {
  constexpr Index kMaxWeights = 1 << 16;
  return gemm.m == 1 && gemm.b_is_packed && gemm.n <= kSmallBlockFloats &&
         gemm.n * gemm.k <= kMaxWeights;
}

void multiply_small_row(const Gemm& gemm, float* sums, Epilogue epilogue) {
  Index column = 0;
  if constexpr (kVectorsPerPanel == 1) {
    for (; column + kPanelWidth < gemm.n; column += 2 * kPanelWidth) {
      multiply_row<2>(gemm.a, gemm.b + column * gemm.k, gemm.k, sums + column);
    }
  }
  for (; column < gemm.n; column += kPanelWidth) {
    multiply_row<1>(gemm.a, gemm.b + column * gemm.k, gemm.k, sums + column);
  }
  epilogue({sums, column, 0, 1, 0, gemm.n});
}

}  // namespace

void gemm(Context& context, const Gemm& arguments, Epilogue epilogue) {
  const Gemm& gemm = arguments;
  const Index batches = gemm.outer_batches * gemm.inner_batches;
  if (batches == 0 || gemm.m == 0 || gemm.n == 0) return;
  if (batches == 1 && is_small_row(gemm)) {
    multiply_small_row(gemm, context.scratch(0), epilogue);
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
                       batches * gemm.m, gemm.n, gemm.k);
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
