// Lets the step that computes an element do what its only reader would do with it.
#include <algorithm>
#include <tuple>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/block_index.h"
#include "compiler/passes/loops/loop_passes.h"

namespace ingot::compiler {
namespace {

/// A buffer of no more elements is not worth a step of its own that transposes it.
constexpr std::int64_t kMaxUntiledElements = 1 << 14;

/// The store through which the step sets every element of `buffer` once, if it is that simple.
Store* sole_store(Step& step, const Buffer* buffer) {
  Store* store = nullptr;
  std::vector<Symbol> axes;
  if (auto* call = std::get_if<Call>(&step.action); call && call->epilogue) {
    store = &call->epilogue->store;
    axes = {call->epilogue->row, call->epilogue->column};
  } else if (as_map(step)) {
    store = &std::get<Loop>(step.action).stores[0];
    axes = symbols_of(as_map(step)->axes);
  }
  return store && store->buffer == buffer && iterations_of(axes) == buffer->elements() ? store
                                                                                       : nullptr;
}

/// An epilogue gets short runs of columns, which must stay runs in every buffer that it touches.
bool suits_epilogue(const Store& store, Symbol column, const Target& target) {
  // A loop would transpose whole squares in registers.
  const auto scatters = [&](Sym stride) {
    return known_le(16, stride) && known_le(16, *column->extent) &&
           !known_le(store.buffer->elements(), kMaxUntiledElements);
  };
  const auto is_run = [&](Sym index) {
    const std::optional<Sym> stride = stride_along(index, column);
    return stride && !(target.transposes_in_tiles && (crowds_cache(*stride) || scatters(*stride)));
  };
  // A loop over all elements would fill its vectors, where a few columns leave them nearly empty.
  bool has_function = false;
  visit(store.value, [&](Expr node) { has_function |= node->op == Op::kFunction; });
  if (has_function && !target.is_device && known_le(*column->extent, 4) &&
      !known_le(store.buffer->elements(), 256))
    return false;
  return !store.value->has_reduction && is_run(store.offset) &&
         std::ranges::all_of(loads_in(store.value), [&](Expr read) { return is_run(read->index); });
}

/// Whether the loop would gather along the axis on which the store's elements are adjacent.
bool gathers(const Loop& loop, const Store& store) {
  return std::ranges::any_of(loop.axes, [&](const Axis& axis) {
    return stride_along(store.offset, axis.symbol) == Sym(1) &&
           std::ranges::any_of(loads_in(store.value),
                               [&](Expr read) { return !stride_along(read->index, axis.symbol); });
  });
}

/// `producer`, storing what `reader` would store instead of `buffer`.
std::optional<Step> merge(Step producer, const Step& reader, const Buffer* buffer,
                          const Target& target) {
  const Loop& loop = *as_map(reader);
  const std::vector<Expr> reads = loads_of(reader, buffer);
  Store* store = sole_store(producer, buffer);
  if (!store || reads.size() != 1) return std::nullopt;
  const auto inverse =
      invert_dense(reads[0]->index, symbols_of(loop.axes), buffer->elements(), store->offset);
  if (!inverse) return std::nullopt;

  const Replacement forward{
      Op::kLoad, [&](Expr read) { return read->buffer == buffer ? store->value : read; }};
  Store merged = substitute(loop.stores[0], *inverse);
  merged.offset = replace(merged.offset, forward);
  merged.value = replace(merged.value, forward);
  const auto* call = std::get_if<Call>(&producer.action);
  if (call && !suits_epilogue(merged, call->epilogue->column, target)) return std::nullopt;
  const Loop* own = as_map(producer);
  if (own && target.transposes_in_tiles && store->offset != merged.offset &&
      !known_le(buffer->elements(), kMaxUntiledElements) &&
      gathers(*own, {.offset = merged.offset, .value = store->value}) && !gathers(*own, *store))
    return std::nullopt;

  *store = merged;
  std::ranges::copy_if(reader.operators, std::back_inserter(producer.operators),
                       [](const std::string& name) { return name != "copy"; });
  return producer;
}

/// Whether the step at `moved` could run anywhere among the steps from `first` to `last` instead.
bool commutes(BlockIndex& block, int moved, int first, int last) {
  const Accesses& accesses = block.accesses(moved);
  return std::ranges::none_of(
             accesses.reads,
             [&](const Buffer* b) { return block.is_written_in(b, first, last); }) &&
         std::ranges::none_of(accesses.writes,
                              [&](const Buffer* b) { return block.is_used_in(b, first, last); });
}

/// Whether something between may give a symbol its value, or vouch for an index.
bool has_barrier(const BlockIndex& block, int first, int last) {
  for (int position = first; position <= last; ++position) {
    const Step* step = block.at(position);
    if (step && !std::holds_alternative<Loop>(step->action) &&
        !std::holds_alternative<Call>(step->action))
      return true;
  }
  return false;
}

/// Merges one of its producers with the step at `reader`. Returns where the result is.
std::optional<int> fuse_one(BlockIndex& block, int reader, const Target& target) {
  if (!block.at(reader) || !as_map(*block.at(reader))) return std::nullopt;
  const Buffer* written = block.accesses(reader).writes[0];
  std::vector<std::pair<int, const Buffer*>> candidates;
  for (const Buffer* buffer : block.accesses(reader).reads) {
    if (!block.is_local(buffer) || block.readers(buffer).size() != 1 ||
        block.writers(buffer).size() != 1)
      continue;
    const int producer = *block.writers(buffer).begin();
    if (producer < reader && !block.accesses(producer).is_used(written))
      candidates.emplace_back(producer, buffer);
  }
  // Loops first, since a kernel that has taken the reader can take no more. Then the widest
  // elements, and then the latest producer, whose result is the one still in cache.
  std::ranges::sort(candidates, std::greater{}, [&](const auto& candidate) {
    return std::tuple(as_map(*block.at(candidate.first)) != nullptr,
                      size_of(candidate.second->dtype), candidate.first);
  });
  for (const auto& [producer, buffer] : candidates) {
    const bool can_rise = commutes(block, reader, producer + 1, reader - 1) &&
                          !has_barrier(block, producer + 1, reader - 1);
    if (!can_rise && !commutes(block, producer, producer + 1, reader - 1)) continue;
    std::optional<Step> merged = merge(*block.at(producer), *block.at(reader), buffer, target);
    if (!merged) continue;
    const int position = can_rise ? producer : reader;
    block.remove(can_rise ? reader : producer);
    block.replace(position, std::move(*merged));
    return position;
  }
  return std::nullopt;
}

}  // namespace

void fuse_steps(Program& program) {
  for_each_block(program, [&](BlockIndex& block) {
    for (int reader = 0; reader < block.size(); ++reader) {
      for (std::optional<int> position = reader; position;)
        position = fuse_one(block, *position, program.target);
    }
  });
}

}  // namespace ingot::compiler
