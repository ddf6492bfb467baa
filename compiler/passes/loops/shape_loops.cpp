// Gives each loop nest the form in which its innermost loop runs straight through memory.
#include <algorithm>
#include <cstdlib>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loop_passes.h"
#include "compiler/passes/loops/block_index.h"

namespace ingot::compiler {
namespace {

/// A smaller loop is not worth the extra functions that splitting it makes.
constexpr std::int64_t kMinIterationsToSplit = 256;
constexpr int kMaxSplitDepth = 3;

std::vector<Expr> expressions_in(const Loop& loop) { return expressions_of(Step{loop}); }

/// Puts `axes` in the place of `count` axes from `position` on.
Loop reindexed(Loop loop, std::size_t position, int count, const std::vector<Axis>& axes,
               const Substitution& substitution) {
  const auto place =
      loop.axes.erase(loop.axes.begin() + position, loop.axes.begin() + position + count);
  loop.axes.insert(place, axes.begin(), axes.end());
  for (Store& store : loop.stores) store = substitute(store, substitution);
  return loop;
}

/// A divisor of the axis's extent by which `index` divides the axis.
std::optional<Sym> find_divisor(Sym index, Symbol axis) {
  for (const Term& term : index.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->symbol || !atom->left.depends_on(axis)) continue;
      const bool divides = atom->kind == Atom::Kind::kFloorDiv || atom->kind == Atom::Kind::kMod;
      const bool is_fixed =
          std::ranges::none_of(atom->right.symbols(), [](Symbol s) { return !!s->extent; });
      if (divides && is_fixed && stride_along(atom->left, axis) == Sym(1) &&
          atom->right != *axis->extent && known_le(0, atom->right) &&
          divide_exactly(*axis->extent, atom->right)) {
        return atom->right;
      }
      if (const auto inner = find_divisor(atom->left, axis)) return inner;
    }
  }
  return std::nullopt;
}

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

/// The value of `axis` from which on the comparison has its other outcome.
std::optional<Sym> turning_point(Expr comparison, Symbol axis) {
  const std::optional<Sym> margin = margin_of(comparison);
  const std::optional<Sym> stride = margin ? stride_along(*margin, axis) : std::nullopt;
  if (stride != Sym(1) && stride != Sym(-1)) return std::nullopt;
  const Sym at_start = substitute(*margin, {{axis, 0}});
  const Sym point = stride == Sym(1) ? 1 - at_start : at_start;
  if (!is_uniform(point)) return std::nullopt;
  return known_le(0, point) && known_le(point, *axis->extent) ? std::optional(point) : std::nullopt;
}

/// Where to cut the innermost loop so that a branch on it goes away.
std::optional<Sym> find_cut(const Loop& loop) {
  const Sym iterations = iterations_of(symbols_of(loop.axes));
  const bool is_small = iterations.constant() && iterations.hint() < kMinIterationsToSplit;
  if (is_small || loop.axes.back().is_ordered) return std::nullopt;
  std::optional<Sym> cut;
  for (const Expr expression : expressions_in(loop)) {
    visit(expression, [&](Expr node) {
      if (node->op != Op::kBranch) return;
      visit(node->operands[0], [&](Expr part) {
        if (!cut) cut = turning_point(part, loop.axes.back().symbol);
      });
    });
  }
  return cut;
}

void add_pieces(Loop loop, int depth, std::vector<Loop>& pieces) {
  const std::optional<Sym> cut = depth < kMaxSplitDepth ? find_cut(loop) : std::nullopt;
  if (!cut) {
    merge_axes(loop);
    pieces.push_back(std::move(loop));
    return;
  }
  const Symbol axis = loop.axes.back().symbol;
  for (const auto& [start, extent] : {std::pair{Sym(0), *cut}, {*cut, *axis->extent - *cut}}) {
    const Symbol part = Symbol::axis(extent);
    if (extent != 0)
      add_pieces(reindexed(loop, loop.axes.size() - 1, 1, {{part}}, {{axis, start + part}}),
                 depth + 1, pieces);
  }
}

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

}  // namespace

void shape_loops(Program& program) {
  rewrite_steps(program, [&](Step step, Steps& steps) {
    auto* loop = std::get_if<Loop>(&step.action);
    if (!loop) {
      steps.push_back(std::move(step));
      return;
    }
    split_divided_axes(*loop);
    order_axes(*loop);
    if (program.target == Target::kCuda) {
      // A branch costs a GPU less than the launch of a second piece.
      merge_axes(*loop);
      if (as_map(step)) tile_transposition(*loop);
      steps.push_back(std::move(step));
      return;
    }
    std::vector<Loop> pieces;
    add_pieces(*loop, 0, pieces);
    for (Loop& piece : pieces) steps.push_back({std::move(piece), step.operators, step.origin});
  });
}

}  // namespace ingot::compiler
