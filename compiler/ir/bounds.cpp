// Each offset is pushed up, then down, one axis at a time, for as long as the conditions around it
// hold. So whatever this finds is an iteration that really runs.
#include "compiler/ir/bounds.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

namespace ingot::compiler {
namespace {

using Point = std::map<Symbol, std::int64_t>;

/// Empty if it depends on a symbol that the point lacks.
std::optional<std::int64_t> value_at(Sym value, const Point& point) {
  return replace_symbols(value,
                         [&](Symbol symbol) {
                           const auto found = point.find(symbol);
                           return found == point.end() ? Sym(symbol) : Sym(found->second);
                         })
      .constant();
}

Expr folded_at(Expr condition, const Point& point) {
  Substitution values;
  for (const Symbol symbol : condition->symbols) {
    if (point.contains(symbol)) values.emplace_back(symbol, point.at(symbol));
  }
  return substitute(condition, values);
}

/// The loops and conditions around an access, outermost first.
struct Surroundings {
  std::vector<Symbol> axes;
  std::vector<Expr> conditions;

  bool admit(const Point& point) const {
    const auto is_inside = [&](Symbol axis) {
      return point.at(axis) >= 0 && point.at(axis) < value_at(*axis->extent, point).value_or(0);
    };
    return std::ranges::all_of(axes, is_inside) && std::ranges::all_of(conditions, [&](Expr each) {
             return is_true(folded_at(each, point));
           });
  }
};

class BoundsVerifier {
 public:
  explicit BoundsVerifier(const Signature& signature) {
    for (const Symbol symbol : signature.symbols) sizes_[symbol] = symbol->hint;
  }

  bool is_ruled_out(Expr condition) const { return is_false(folded_at(condition, sizes_)); }

  /// Returns whether the end of the steps can be reached.
  bool verify(const Steps& steps) {
    for (const Step& step : steps) {
      step_ = &step;
      if (const auto* require = std::get_if<Require>(&step.action)) {
        if (is_ruled_out(require->condition)) return false;
      } else if (const auto* branch = std::get_if<Branch>(&step.action)) {
        if (!is_ruled_out(branch->condition)) verify(branch->if_true);
        if (!is_ruled_out(~branch->condition)) verify(branch->if_false);
      } else if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
        sizes_[repeat->counter] = 0;
        if (verify(repeat->test) && !is_ruled_out(repeat->condition)) verify(repeat->body);
      } else {
        verify_stores(step);
      }
    }
    return true;
  }

 private:
  void verify_stores(const Step& step) {
    Surroundings around;
    if (const auto* loop = std::get_if<Loop>(&step.action)) around.axes = symbols_of(loop->axes);
    if (const auto* call = std::get_if<Call>(&step.action); call && call->epilogue)
      around.axes = {call->epilogue->row, call->epilogue->column};
    for (const Store* store : stores_of(step)) {
      around.conditions = {store->condition};
      verify_loads(store->value, around);
      verify_loads(load(store->buffer, store->offset), around);
    }
  }

  void verify_loads(Expr root, const Surroundings& around) {
    std::unordered_set<Expr> seen;
    for (std::vector<Expr> pending = {root}; !pending.empty();) {
      const Expr value = pending.back();
      pending.pop_back();
      if (!value->reads_memory || !seen.insert(value).second) continue;
      if (value->op == Op::kLoad) verify_access(*value->buffer, value->index, around);
      if (value->op == Op::kReduce) {
        Surroundings inner = around;
        inner.axes.insert(inner.axes.end(), value->axes.begin(), value->axes.end());
        verify_loads(value->operands[0], inner);
      } else if (value->op == Op::kBranch) {
        const Expr condition = value->operands[0];
        pending.push_back(condition);
        for (const int side : {1, 2}) {
          Surroundings inner = around;
          inner.conditions.push_back(side == 1 ? condition : ~condition);
          verify_loads(value->operands[side], inner);
        }
      } else {
        std::ranges::copy(children_of(value), std::back_inserter(pending));
      }
    }
  }

  void verify_access(const Buffer& buffer, Sym offset, Surroundings around) const {
    const std::optional<std::int64_t> elements = value_at(buffer.elements(), sizes_);
    if (!elements || (known_le(0, offset) && known_lt(offset, buffer.elements()))) return;
    // A position that is checked against a size may be anything below that size.
    replace_symbols(offset, [&](Symbol symbol) {
      if (symbol->definition && symbol->definition->op == Op::kChecked && symbol->extent)
        around.axes.push_back(symbol);
      return symbol;
    });
    for (const int direction : {1, -1}) {
      const std::optional<std::int64_t> reached = furthest(offset * direction, around);
      if (!reached || (*reached * direction >= 0 && *reached * direction < *elements)) continue;
      internal_error(fmt::format("a step of {} would reach element {} of {}, which has {}",
                                 describe(step_->origin), *reached * direction, buffer.name,
                                 *elements));
    }
  }

  /// The greatest value that was found for `goal`; empty if no iteration was found to run.
  std::optional<std::int64_t> furthest(Sym goal, const Surroundings& around) const {
    Point point = sizes_;
    // The middle is least likely to be padding.
    for (const Symbol axis : around.axes)
      point[axis] = value_at(*axis->extent, point).value_or(0) / 2;
    if (!around.admit(point)) return std::nullopt;
    std::optional<std::int64_t> best = value_at(goal, point);
    for (const Symbol axis : around.axes) {
      for (const std::int64_t end : {std::int64_t{0}, *value_at(*axis->extent, point) - 1}) {
        Point moved = point;
        moved[axis] = end;
        const std::optional<std::int64_t> value = value_at(goal, moved);
        if (value <= best || !around.admit(moved)) continue;
        best = value;
        point = std::move(moved);
      }
    }
    return best;
  }

  Point sizes_;
  const Step* step_ = nullptr;
};

}  // namespace

void verify_bounds(const Program& program) {
  for (const Function& function : program.functions) {
    BoundsVerifier verifier(function.signature);
    const auto refuses = [&](const Guard& guard) { return verifier.is_ruled_out(guard.condition); };
    if (std::ranges::none_of(function.signature.guards, refuses)) verifier.verify(function.steps);
  }
}

}  // namespace ingot::compiler
