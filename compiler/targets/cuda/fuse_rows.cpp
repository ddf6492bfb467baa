// Makes one GPU kernel of a row's statistics and the map that uses them, as in a norm or a softmax.
#include <algorithm>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/block_index.h"
#include "compiler/targets/cuda/passes.h"

namespace ingot::compiler {
namespace {

/// A row gets one block at most. With fewer rows than this, a long one is better left to many.
constexpr std::int64_t kManyRows = 32, kLongRow = std::int64_t{1} << 16;

/// Whether `position` numbers the rows of what the loop stores, of which there are `rows`.
bool numbers_rows(Sym position, Sym rows, const Loop& loop) {
  std::vector<Symbol> outer, inner;
  for (const Axis& axis : loop.axes)
    (position.depends_on(axis.symbol) ? outer : inner).push_back(axis.symbol);
  if (!invert_dense(position, outer, rows, 0)) return false;
  if (rows.hint() < kManyRows && iterations_of(inner).hint() > kLongRow) return false;
  const auto stride = [&](Symbol axis) {
    return stride_along(loop.stores[0].offset, axis).value_or(0).hint();
  };
  return std::ranges::all_of(outer, [&](Symbol row) {
    return std::ranges::all_of(
        inner, [&](Symbol column) { return 0 < stride(column) && stride(column) < stride(row); });
  });
}

/// `reader`, computing for each of its rows what `producer` would store for it.
std::optional<Step> merge(const Step& producer, Step reader) {
  const Loop& source = *as_map(producer);
  const Store& statistic = source.stores[0];
  const std::vector<Expr> reads = loads_of(reader, statistic.buffer);
  if (reads.size() != 1) return std::nullopt;
  const Loop& loop = *as_map(reader);
  const Sym position = reads[0]->index, rows = statistic.buffer->elements();
  // Under a branch, every element would compute the statistic for itself.
  if (std::ranges::count(certain_parts(loop.stores[0].value), reads[0]) == 0) return std::nullopt;
  if (!numbers_rows(position, rows, loop)) return std::nullopt;
  const auto inverse = invert_dense(statistic.offset, symbols_of(source.axes), rows, position);
  if (!inverse) return std::nullopt;

  const Expr value = substitute(statistic.value, *inverse);
  replace_in(reader, {Op::kLoad, [&](Expr read) { return read == reads[0] ? value : read; }});
  reader.operators.insert(reader.operators.begin(), producer.operators.begin(),
                          producer.operators.end());
  return reader;
}

void fuse_into_reader(BlockIndex& block, int producer) {
  const Loop* loop = as_map(*block.at(producer));
  if (!loop || !loop->stores[0].value->has_reduction || loop->stores[0].value->can_fault) return;
  const Buffer* buffer = loop->stores[0].buffer;
  if (!block.is_local(buffer) || block.readers(buffer).size() != 1 ||
      block.writers(buffer).size() != 1)
    return;
  const int reader = *block.readers(buffer).begin();
  if (reader <= producer || !as_map(*block.at(reader))) return;
  const auto changes = [&](const Buffer* operand) {
    return block.is_written_in(operand, producer + 1, reader);
  };
  if (std::ranges::any_of(block.accesses(producer).reads, changes)) return;
  if (std::optional<Step> merged = merge(*block.at(producer), *block.at(reader))) {
    block.remove(producer);
    block.replace(reader, std::move(*merged));
  }
}

}  // namespace

void fuse_rows(Program& program) {
  for_each_block(program, [](BlockIndex& block) {
    // From the end: a mean has one reader only once the variance has moved into the map.
    for (int producer = block.size() - 1; producer >= 0; --producer)
      fuse_into_reader(block, producer);
  });
}

}  // namespace ingot::compiler
