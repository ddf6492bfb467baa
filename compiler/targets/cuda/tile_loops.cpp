// Shapes loops for a GPU, where a branch costs less than the launch of a second piece.
#include <algorithm>
#include <numeric>
#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/block_index.h"
#include "compiler/passes/loops/shape_loops.h"
#include "compiler/targets/cuda/passes.h"

namespace ingot::compiler {
namespace {

/// Where a map reads across the order in which it writes, gives each block of GPU threads a tile,
/// so that it uses all of every 32-byte sector that it fetches.
void tile_transposition(Loop& loop) {
  constexpr std::int64_t kRows = 8, kColumns = 32;
  if (loop.axes.size() < 2 || loop.stores[0].value->has_reduction) return;
  const Symbol column = loop.axes.back().symbol;
  const auto is_read_along = [&](const Axis& axis) {
    return std::ranges::any_of(loads_in(loop.stores[0].value), [&](Expr read) {
      return stride_along(read->index, axis.symbol) == Sym(1) &&
             stride_along(read->index, column).value_or(0).hint() >= kRows;
    });
  };
  const auto found = std::ranges::find_if(loop.axes, is_read_along);
  if (found == loop.axes.end()) return;
  const Symbol row = found->symbol;
  const auto rows = divide_exactly(*row->extent, kRows),
             columns = divide_exactly(*column->extent, kColumns);
  if (!rows || !columns) return;
  loop.axes.erase(found);
  const std::vector<Axis> tiled = {{Symbol::axis(*rows)},
                                   {Symbol::axis(*columns)},
                                   {Symbol::axis(kRows)},
                                   {Symbol::axis(kColumns)}};
  loop = reindexed(loop, loop.axes.size() - 1, 1, tiled,
                   {{row, tiled[0].symbol * Sym(kRows) + tiled[2].symbol},
                    {column, tiled[1].symbol * Sym(kColumns) + tiled[3].symbol}});
}

/// Where each channel has a filter of its own, gives each block a few channels of adjacent pixels.
/// Their windows overlap and their weights are the same, so most loads stay on the multiprocessor.
void tile_filter(Loop& loop) {
  constexpr std::int64_t kMostChannels = 32, kSectorBytes = 32;
  const Store& store = loop.stores[0];
  if (loop.axes.size() < 2) return;
  const Symbol channel = loop.axes.back().symbol, pixel = loop.axes.end()[-2].symbol;
  const auto is_filter = [&](Expr part) {
    if (part->op != Op::kReduce) return false;
    const std::vector<Expr> reads = loads_in(part);
    const auto is_by_channel = [&](Expr read) {
      return stride_along(read->index, channel) == Sym(1);
    };
    const auto is_weight = [&](Expr read) { return !read->index.depends_on(pixel); };
    return std::ranges::all_of(reads, is_by_channel) &&
           std::ranges::count_if(reads, is_weight) == 1 && reads.size() == 2;
  };
  const std::int64_t channels = channel->extent->constant().value_or(1);
  const std::int64_t few = std::gcd(channels, kMostChannels);
  if (few == channels || few * size_of(store.buffer->dtype) < kSectorBytes ||
      std::ranges::none_of(certain_parts(store.value), is_filter))
    return;
  const std::vector<Axis> tiled = {{Symbol::axis(channels / few)}, {pixel}, {Symbol::axis(few)}};
  loop = reindexed(loop, loop.axes.size() - 2, 2, tiled,
                   {{channel, tiled[0].symbol * Sym(few) + tiled[2].symbol}});
}

}  // namespace

void shape_cuda_loops(Program& program) {
  shape_loops(program, [](Loop loop) {
    merge_axes(loop);
    if (const Step step{loop}; as_map(step)) {
      tile_transposition(loop);
      tile_filter(loop);
    }
    return std::vector{std::move(loop)};
  });
}

}  // namespace ingot::compiler
