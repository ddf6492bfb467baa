// Cuts a product with narrow weights into tasks, blocks, passes and strips.
#include "cpu/narrow_product.h"

#include <algorithm>

#include "cpu/blocking.h"

namespace ingot::INGOT_ABI {
namespace {

constexpr Index kNarrowSumsFloats =
    kNarrowBlockRows * sums_row_stride(kBlockStrips * kStripColumns);
static_assert(kPackedRowsBytes + kNarrowSumsFloats * 4 + kNarrowWorkspaceBytes <=
              kScratchBytesPerThread);

/// With fewer rows in a block, waiting for weights costs more than packing rows twice.
constexpr Index kFewestBlockRows = 32;

struct NarrowPlan {
  Partition passes;
  Partition rows, columns;  ///< A task has one part of each.
  Index threads = 1;
  Index block_columns = 0;
  /// Whether all passes of a task's rows fit its memory. If not, each block packs them again.
  bool keeps_rows = true;
};

NarrowPlan plan_narrow(const Context& context, const NarrowFormat& format,
                       const NarrowProduct& product) {
  const Index m = product.m;
  const Index batches = product.outer_batches * product.inner_batches;
  const Index weight_bytes = format.layout.matrix_bytes(product.k, product.n);
  NarrowPlan plan;
  plan.passes = partition(product.k, kDepthBlock, format.pass_depth);
  // Two multiply-adds take as long as one in float32, or less, and reading B as long as 8 rows.
  const auto elements = static_cast<double>(batches * max(m, 8)) * static_cast<double>(product.n);
  plan.threads = useful_threads(context, elements * (static_cast<double>(product.k) / 2 + 16));

  Index height = kPackedRowsBytes / (format.row_bytes * plan.passes.parts);
  plan.keeps_rows = height >= min(m, kFewestBlockRows);
  if (!plan.keeps_rows) height = kPackedRowsBytes / format.row_bytes;
  // Where B stays in L2 whatever the block's height, a low block stays in L1.
  const bool small_weights = weight_bytes <= (Index{128} << 10);
  height = min(height, small_weights ? 24 : kNarrowBlockRows);
  Partition& rows = plan.rows = partition(m, format.tile_rows, height);
  Partition& columns = plan.columns = {product.n, kStripColumns, 1};

  if (plan.threads > 1 && m <= format.tile_rows) {
    // Packing is cheap here, and spare tasks let a thread take over from one that is held up.
    const Index each = std::clamp<Index>(weight_bytes / plan.threads >> 20, 1, 8);
    columns = {product.n, kPanelWidth, 1};
    columns.parts = min(plan.threads * each, columns.units());
  }
  while (plan.threads > 1 && !is_balanced(batches * rows.parts * columns.parts, plan.threads)) {
    if (m / (rows.parts + 1) >= kFewestBlockRows || small_weights) {
      if (rows.parts == rows.units()) break;
      ++rows.parts;
    } else {
      columns.unit = kPanelWidth;
      if (columns.parts == columns.units()) break;
      ++columns.parts;
    }
  }
  const Index strips = m <= format.tile_rows ? kLowBlockStrips : small_weights ? 2 : kBlockStrips;
  plan.block_columns = strips * kStripColumns;
  return plan;
}

/// One part of the rows and columns of one batch.
class NarrowTask {
 public:
  NarrowTask(const NarrowFormat& format, const NarrowProduct& product, const NarrowPlan& plan,
             Index number, float* scratch)
      : format_(format), product_(product), plan_(plan), sums_(scratch) {
    const Index batches = product.outer_batches * product.inner_batches;
    const Index parts = plan.rows.parts * plan.columns.parts;
    // Groups vary fastest, since neighbouring groups share cache lines of input and output.
    const Index batch = product.side_by_side ? number % batches : number / parts;
    const Index part = product.side_by_side ? number / batches : number % parts;
    request_.batch = batch;
    request_.first_row = plan.rows.begin(part / plan.columns.parts);
    request_.rows = plan.rows.begin(part / plan.columns.parts + 1) - request_.first_row;
    request_.workspace = reinterpret_cast<std::byte*>(
        scratch + request_.rows * sums_row_stride(min(plan.block_columns, product.n)));
    first_column_ = plan.columns.begin(part % plan.columns.parts);
    end_column_ = plan.columns.begin(part % plan.columns.parts + 1);
    panel_bytes_ = format.layout.panel_bytes(product.k);
    const Index matrix = batch / product.inner_batches * product.b_outer_stride +
                         batch % product.inner_batches * product.b_inner_stride;
    b_ = static_cast<const std::byte*>(product.b) +
         matrix * format.layout.matrix_bytes(product.k, product.n);
    first_panel_ = matrix * ceil_div(product.n, kPanelWidth);
    result_row_ = request_.first_row + (product.side_by_side ? 0 : batch * product.m);
    result_column_ = product.side_by_side ? batch * product.n : 0;
  }

  void run(FunctionRef<void(const PackRequest&)> pack, Epilogue epilogue) {
    for (Index left = first_column_; left < end_column_; left += plan_.block_columns) {
      const Index right = min(left + plan_.block_columns, end_column_);
      for (Index pass = 0; pass < plan_.passes.parts; ++pass) {
        request_.depth = plan_.passes.begin(pass);
        request_.length = plan_.passes.begin(pass + 1) - request_.depth;
        request_.packed = request_.workspace + kNarrowWorkspaceBytes +
                          (plan_.keeps_rows ? pass * request_.rows * format_.row_bytes : 0);
        if (left == first_column_ || !plan_.keeps_rows) pack(request_);
        multiply_pass(left, right);
      }
      epilogue({sums_, sums_row_stride(right - left), result_row_, result_row_ + request_.rows,
                result_column_ + left, result_column_ + right});
    }
  }

 private:
  Index offset_in_b(Index column, Index depth) const {
    return column / kPanelWidth * panel_bytes_ + format_.layout.offset(depth);
  }

  void multiply_pass(Index left, Index right) const {
    const Index end_depth = request_.depth + request_.length;
    const bool is_last = end_depth == product_.k;
    NarrowStrip strip;
    strip.rows = request_.rows;
    strip.length = request_.length;
    strip.a = request_.packed;
    strip.b_stride = strip.panel_bytes = panel_bytes_;
    strip.c_row_stride = sums_row_stride(right - left);
    strip.accumulate = request_.depth > 0;
    strip.workspace = request_.workspace;
    strip.factors = format_.factors;
    strip.depth = request_.depth;
    strip.k = product_.k;
    for (Index column = left; column < right; column += kStripColumns) {
      strip.panels = min(ceil_div(right - column, kPanelWidth), kStripPanels);
      strip.b = b_ + offset_in_b(column, request_.depth);
      strip.scales = b_ + column / kPanelWidth * panel_bytes_;
      strip.first_panel = first_panel_ + column / kPanelWidth;
      strip.c = sums_ + (column - left);
      Index next = offset_in_b(column + kStripColumns, request_.depth);
      if (column + kStripColumns >= right) {
        next = is_last ? offset_in_b(right < end_column_ ? right : first_column_, 0)
                       : offset_in_b(left, end_depth);
      }
      strip.next_b = reinterpret_cast<std::uintptr_t>(b_) + next;
      if (is_last) {
        strip.destination = worth_fetching(product_.destination, result_row_,
                                           result_column_ + column, product_.m * product_.n);
      }
      format_.multiply(strip);
    }
  }

  const NarrowFormat& format_;
  const NarrowProduct& product_;
  const NarrowPlan& plan_;
  float* sums_;
  PackRequest request_;
  const std::byte* b_ = nullptr;
  Index panel_bytes_ = 0, first_panel_ = 0;
  Index first_column_ = 0, end_column_ = 0;
  Index result_row_ = 0, result_column_ = 0;
};

}  // namespace

void multiply_narrow(Context& context, const NarrowFormat& format, const NarrowProduct& product,
                     FunctionRef<void(const PackRequest&)> pack, Epilogue epilogue) {
  const Index batches = product.outer_batches * product.inner_batches;
  if (batches == 0 || product.m == 0 || product.n == 0) return;
  const NarrowPlan plan = plan_narrow(context, format, product);
  run_tasks(context, plan.threads, batches * plan.rows.parts * plan.columns.parts,
            [&](Index task, float* scratch) {
              NarrowTask(format, product, plan, task, scratch).run(pack, epilogue);
            });
}

void run_narrow_gemm(Context& context, const NarrowFormat& format, const NarrowGemm& gemm,
                     Epilogue epilogue) {
  const auto pack = [&](const PackRequest& request) {
    const float* a = gemm.a + request.batch / gemm.inner_batches * gemm.a_outer_stride +
                     request.batch % gemm.inner_batches * gemm.a_inner_stride;
    const RowRun whole{request.depth, request.length};
    for (Index i = 0; i < request.rows; ++i) {
      format.pack_row(format, a + (request.first_row + i) * gemm.a_row_stride, {&whole, 1},
                      request.packed + i * format.row_bytes);
    }
  };
  multiply_narrow(context, format,
                  {gemm.m, gemm.n, gemm.k, gemm.outer_batches, gemm.inner_batches, gemm.b,
                   gemm.b_outer_stride, gemm.b_inner_stride, false, gemm.destination},
                  pack, epilogue);
}

void run_narrow_lookup(Context& context, const NarrowLayout& layout, BlockDecoder decode,
                       const NarrowLookup& lookup, Epilogue epilogue) {
  const auto look_up = [&](Index row, float* values) {
    const std::int64_t index = lookup.indices[row];
    const bool is_valid = index >= 0 && index < lookup.n;
    if (!is_valid) context.raise("an index is out of range");
    const auto* panel = static_cast<const std::byte*>(lookup.table) +
                        (is_valid ? index / kPanelWidth * layout.panel_bytes(lookup.k) : 0);
    for (Index left = 0; left < lookup.k; left += kSmallBlockFloats) {
      const Index right = min(left + kSmallBlockFloats, lookup.k);
      std::fill_n(values, round_up(right - left, kPanelWidth), 0.0F);
      for (Index depth = left; is_valid && depth < right; depth += kDepthBlock) {
        decode(panel, index % kPanelWidth, depth, min(right - depth, kDepthBlock),
               values + (depth - left));
      }
      epilogue({values, kSmallBlockFloats, row, row + 1, left, right});
    }
  };
  parallel_ranges(context, lookup.count, 16 * lookup.k, [&](Index begin, Index end, int thread) {
    for (Index row = begin; row < end; ++row) look_up(row, context.scratch(thread));
  });
}

}  // namespace ingot::INGOT_ABI
