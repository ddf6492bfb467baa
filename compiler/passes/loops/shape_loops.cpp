#include "compiler/passes/loops/shape_loops.h"

#include <algorithm>
#include <cstdlib>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/block_index.h"

namespace ingot::compiler {
namespace {

std::vector<Expr> expressions_in(const Loop& loop) { return expressions_of(Step{loop}); }

/// Replaces an axis that indices divide by its quotient and remainder.
void split_divided_axes(Loop& loop) {
  for (std::size_t position = 0; position < loop.axes.size();) {
    const Axis axis = loop.axes[position];
    std::optional<Sym> divisor;
    for (const Expr expression : expressions_in(loop)) {
      visit(expression, [&](Expr node) {
        if (!divisor) divisor = find_divisor(node->index, axis.symbol);
      });
    }
    if (!divisor) {
      ++position;
      continue;
    }
    const Symbol outer = Symbol::axis(*divide_exactly(*axis.symbol->extent, *divisor)),
                 inner = Symbol::axis(*divisor);
    loop = reindexed(loop, position, 1, {{outer, axis.is_ordered}, {inner, axis.is_ordered}},
                     {{axis.symbol, outer * *divisor + inner}});
  }
}

void order_axes(Loop& loop) {
  const Sym offset = std::ranges::max(loop.stores, {}, [](const Store& s) {
                       return s.offset.symbols().size();
                     }).offset;
  std::vector<Axis> ordered;
  std::ranges::copy_if(loop.axes, std::back_inserter(ordered), &Axis::is_ordered);
  std::ranges::stable_sort(loop.axes, std::greater{}, [&](const Axis& axis) {
    const std::optional<Sym> stride = stride_along(offset, axis.symbol);
    return stride && *stride != 0 ? std::abs(stride->hint()) : Range::kInfinity;
  });
  auto next = ordered.begin();
  for (Axis& axis : loop.axes) {
    if (axis.is_ordered) axis = *next++;
  }
}

}  // namespace

Loop reindexed(Loop loop, std::size_t position, int count, const std::vector<Axis>& axes,
               const Substitution& substitution) {
  const auto place =
      loop.axes.erase(loop.axes.begin() + position, loop.axes.begin() + position + count);
  loop.axes.insert(place, axes.begin(), axes.end());
  for (Store& store : loop.stores) store = substitute(store, substitution);
  return loop;
}

void arrange_axes(Loop& loop) {
  split_divided_axes(loop);
  order_axes(loop);
}

void merge_axes(Loop& loop) {
  for (auto position = std::ssize(loop.axes) - 2; position >= 0; --position) {
    const Axis outer = loop.axes[position], inner = loop.axes[position + 1];
    if (outer.is_ordered != inner.is_ordered ||
        !are_contiguous(expressions_in(loop), outer.symbol, inner.symbol))
      continue;
    const Symbol merged = Symbol::axis(*outer.symbol->extent * *inner.symbol->extent);
    loop = reindexed(loop, position, 2, {{merged, outer.is_ordered}},
                     {{outer.symbol, 0}, {inner.symbol, merged}});
  }
}

void shape_loops(Program& program, std::vector<Loop> (*finish)(Loop)) {
  rewrite_steps(program, [&](Step step, Steps& steps) {
    auto* loop = std::get_if<Loop>(&step.action);
    if (!loop) {
      steps.push_back(std::move(step));
      return;
    }
    arrange_axes(*loop);
    for (Loop& piece : finish(*loop))
      steps.push_back({std::move(piece), step.operators, step.origin});
  });
}

}  // namespace ingot::compiler
