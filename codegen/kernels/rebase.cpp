#include "codegen/kernels/rebase.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/ir/loop_queries.h"

namespace ingot::compiler {
namespace {

/// The terms of `offset` that the caller can compute, or zero if either part might be negative.
Sym start_of(Sym offset) {
  std::vector<Term> terms = offset.terms();
  std::erase_if(terms, [](const Term& term) { return !is_uniform(Sym(std::vector{term})); });
  const Sym start(std::move(terms));
  return known_le(0, start) && known_le(start, offset) ? start : 0;
}

std::map<const Buffer*, Sym> common_starts(const Step& step) {
  std::map<const Buffer*, Sym> starts;
  const auto note = [&](const Buffer* buffer, Sym offset) {
    const Sym start = start_of(offset);
    Sym& common = starts.try_emplace(buffer, start).first->second;
    if (common != start) common = 0;
  };
  for (const Store* store : stores_of(step)) note(store->buffer, store->offset);
  for (const Expr expression : expressions_of(step)) {
    for (const Expr read : loads_in(expression)) note(read->buffer, read->index);
  }
  std::erase_if(starts, [](const auto& entry) { return entry.second == 0; });
  return starts;
}

}  // namespace

RebasedStep rebase(Step step) {
  if (!std::holds_alternative<Loop>(step.action)) return {std::move(step)};
  const std::map<const Buffer*, Sym> starts = common_starts(step);
  if (starts.empty()) return {std::move(step)};
  const auto moved = [&](const Buffer* buffer, Sym offset) {
    return starts.contains(buffer) ? offset - starts.at(buffer) : offset;
  };
  const auto moved_load = [&](Expr read) {
    return load(read->buffer, moved(read->buffer, read->index));
  };
  replace_in(step, {Op::kLoad, moved_load});
  for (Store& store : std::get<Loop>(step.action).stores) {
    store.offset = moved(store.buffer, store.offset);
  }
  return {std::move(step), starts};
}

}  // namespace ingot::compiler
