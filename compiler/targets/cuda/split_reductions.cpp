// Gives a GPU enough to do at once where a loop has few results of very many terms.
#include <algorithm>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/block_index.h"
#include "compiler/targets/cuda/passes.h"

namespace ingot::compiler {
namespace {

/// About two blocks for each multiprocessor of a large GPU.
constexpr std::int64_t kBlocks = 256;
/// One block gets through fewer terms than this in the time that a second launch takes.
constexpr std::int64_t kMinTerms = std::int64_t{1} << 16;

/// The loop's only reduction, if it is worth splitting.
Expr long_reduction(const Loop& loop) {
  std::vector<Expr> reductions;
  for (const Expr part : certain_parts(loop.stores[0].value)) {
    if (part->op == Op::kReduce) reductions.push_back(part);
  }
  if (reductions.size() != 1) return {};
  const Sym terms = iterations_of(reductions[0]->axes),
            results = iterations_of(symbols_of(loop.axes));
  const bool pays = terms.hint() >= kMinTerms && results.hint() <= kBlocks / 4;
  return pays && is_uniform(terms) && is_uniform(results) ? reductions[0] : Expr();
}

/// The reduction over one of `*part->extent` runs of its terms.
Expr partial_reduction(Expr reduction, Symbol part) {
  const Sym terms = iterations_of(reduction->axes), length = ceil_div(terms, *part->extent);
  const Symbol term = Symbol::axis(max(min(terms - part * length, length), 0));
  Sym position = part * length + term;
  Substitution substitution;
  for (auto axis = reduction->axes.rbegin(); axis + 1 != reduction->axes.rend(); ++axis) {
    substitution.emplace_back(*axis, mod(position, *(*axis)->extent));
    position = floor_div(position, *(*axis)->extent);
  }
  substitution.emplace_back(reduction->axes.front(), position);
  return reduce(reduction->reduction, {term}, substitute(reduction->operands[0], substitution));
}

Expr replaced(Expr value, Expr from, Expr to) {
  if (value == from) return to;
  if (!value->has_reduction || value->op == Op::kReduce) return value;
  std::vector<Expr> operands;
  for (const Expr operand : value->operands) operands.push_back(replaced(operand, from, to));
  return with_operands(value, std::move(operands));
}

}  // namespace

void split_reductions(Program& program) {
  rewrite_steps(program, [&](Step step, Steps& steps) {
    if (const Expr reduction = as_map(step) ? long_reduction(*as_map(step)) : Expr()) {
      Loop& loop = std::get<Loop>(step.action);
      Store& store = loop.stores[0];
      const Sym results = iterations_of(symbols_of(loop.axes));
      const std::int64_t parts = kBlocks / std::max<std::int64_t>(results.hint(), 1);
      Buffer* partials = &program.buffers.emplace_back(
          Buffer{store.buffer->name, reduction.dtype(), {results, parts}});
      Sym first = 0;
      for (const Axis& axis : loop.axes) first = first * *axis.symbol->extent + axis.symbol;
      first *= parts;

      const Symbol part = Symbol::axis(parts), each = Symbol::axis(parts);
      Loop partial{loop.axes, {{partials, first + part, partial_reduction(reduction, part)}}};
      partial.axes.push_back({part});
      steps.push_back({std::move(partial), step.operators, step.origin});
      store.value = replaced(store.value, reduction,
                             reduce(reduction->reduction, {each}, load(partials, first + each)));
    }
    steps.push_back(std::move(step));
  });
}

}  // namespace ingot::compiler
