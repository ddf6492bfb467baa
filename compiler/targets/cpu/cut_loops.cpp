// Cuts a loop in pieces where that removes a branch from it, or a wrap or a clamp from an index.
#include <algorithm>
#include <iterator>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/shape_loops.h"
#include "compiler/targets/cpu/passes.h"
#include "compiler/targets/cpu/tile_loops.h"

namespace ingot::compiler {
namespace {

/// A smaller loop is not worth the extra functions that splitting it makes.
constexpr std::int64_t kMinIterationsToSplit = 256;
constexpr int kMaxSplitDepth = 3;

/// The value of `axis` from which on `margin` is positive if it was not, or the other way round.
std::optional<Sym> turning_point(const std::optional<Sym>& margin, Symbol axis) {
  const std::optional<Sym> stride = margin ? stride_along(*margin, axis) : std::nullopt;
  if (stride != Sym(1) && stride != Sym(-1)) return std::nullopt;
  const Sym at_start = substitute(*margin, {{axis, 0}});
  const Sym point = stride == Sym(1) ? 1 - at_start : at_start;
  if (!is_uniform(point)) return std::nullopt;
  return known_le(0, point) && known_le(point, *axis->extent) ? std::optional(point) : std::nullopt;
}

/// Where an index wraps around, as that of a roll does, or meets a bound, as that of a padding
/// does.
std::optional<Sym> kink_of(Sym index, Symbol axis) {
  for (const Term& term : index.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->symbol || !Sym(atom).depends_on(axis)) continue;
      std::optional<Sym> point;
      if (atom->kind == Atom::Kind::kMod && known_le(*axis->extent, atom->right)) {
        point = turning_point(atom->left - atom->right + 1, axis);
      } else if (atom->kind == Atom::Kind::kMin || atom->kind == Atom::Kind::kMax) {
        point = turning_point(atom->left - atom->right, axis);
        if (!point) point = kink_of(atom->left, axis);
        if (!point) point = kink_of(atom->right, axis);
      }
      if (point && point != Sym(0) && point != axis->extent) return point;
    }
  }
  return std::nullopt;
}

/// Where to cut the innermost loop so that such a thing goes away.
std::optional<Sym> find_cut(const Loop& loop) {
  const Sym iterations = iterations_of(symbols_of(loop.axes));
  const bool is_small = iterations.constant() && iterations.hint() < kMinIterationsToSplit;
  if (is_small || loop.axes.back().is_ordered) return std::nullopt;
  std::optional<Sym> cut;
  for (const Expr expression : expressions_of(Step{loop})) {
    visit(expression, [&](Expr node) {
      if (!cut && node->op == Op::kLoad) cut = kink_of(node->index, loop.axes.back().symbol);
      if (node->op != Op::kBranch) return;
      visit(node->operands[0], [&](Expr part) {
        if (!cut) cut = turning_point(margin_of(part), loop.axes.back().symbol);
      });
    });
  }
  return cut;
}

void drop_single_axes(Loop& loop) {
  for (std::size_t position = loop.axes.size(); position-- > 0;) {
    const Symbol axis = loop.axes[position].symbol;
    if (axis->extent == Sym(1)) loop = reindexed(loop, position, 1, {}, {{axis, 0}});
  }
}

void add_pieces(Loop loop, int depth, std::vector<Loop>& pieces) {
  const std::optional<Sym> cut = depth < kMaxSplitDepth ? find_cut(loop) : std::nullopt;
  if (!cut) {
    drop_single_axes(loop);
    merge_axes(loop);
    std::ranges::move(in_tiles(std::move(loop)), std::back_inserter(pieces));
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

}  // namespace

void shape_cpu_loops(Program& program) {
  shape_loops(program, [](Loop loop) {
    split_complex(loop);
    std::vector<Loop> pieces;
    add_pieces(std::move(loop), 0, pieces);
    return pieces;
  });
}

}  // namespace ingot::compiler
