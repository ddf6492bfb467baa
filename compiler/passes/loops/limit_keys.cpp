// Works out from the expression of attention's mask where the keys that each row sees end.
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>
#include <map>

#include "compiler/passes/loops/loop_passes.h"
#include "compiler/passes/loops/score_map.h"

namespace ingot::compiler {
namespace {

/// Something holds for no key from `keys` on.
struct Limit {
  Sym keys;
  bool is_exact = false;  ///< Whether that says all there is to say.
};
using MaybeLimit = std::optional<Limit>;

MaybeLimit of_both(const MaybeLimit& a, const MaybeLimit& b) {
  if (a && b) return Limit{min(a->keys, b->keys), a->is_exact && b->is_exact};
  if (a || b) return Limit{a ? a->keys : b->keys};
  return std::nullopt;
}

MaybeLimit of_either(const MaybeLimit& a, const MaybeLimit& b) {
  if (!a || !b) return std::nullopt;
  return Limit{max(a->keys, b->keys), a->is_exact && b->is_exact};
}

/// As `limit_of`, for `<` or `<=` between symbolic integers.
MaybeLimit limit_of_comparison(Expr comparison, bool outcome, Symbol key) {
  const Sym left = as_index(comparison->operands[0]), right = as_index(comparison->operands[1]);
  // It says that `lower` is below `upper`, or at most that.
  const Sym lower = outcome ? left : right, upper = outcome ? right : left;
  const int slack = (comparison->op == Op::kLessEqual) == outcome ? 1 : 0;
  const Sym keys = *key->extent;
  // The side without the key is clamped first, since the greatest integer may stand for no limit.
  if (!upper.depends_on(key) && stride_along(lower, key) == Sym(1)) {
    const Sym least = lower - key - slack;
    return Limit{min(max(upper, least), least + keys) - least, true};
  }
  if (!lower.depends_on(key) && stride_along(upper, key) == Sym(-1)) {
    const Sym most = upper + key + slack;
    return Limit{most - max(min(lower, most), most - keys), true};
  }
  return std::nullopt;
}

/// Of the keys for which `condition` is `outcome`.
MaybeLimit limit_of(Expr condition, bool outcome, Symbol key) {
  if (margin_of(condition)) return limit_of_comparison(condition, outcome, key);
  const auto part = [&](int operand) {
    return limit_of(condition->operands[operand], outcome, key);
  };
  if (condition->op == Op::kNot) return limit_of(condition->operands[0], !outcome, key);
  if (condition->op != Op::kAnd && condition->op != Op::kOr) return std::nullopt;
  return (condition->op == Op::kAnd) == outcome ? of_both(part(0), part(1))
                                                : of_either(part(0), part(1));
}

bool is_score(Expr value) {
  return value->op == Op::kLoad && value->buffer->storage == Storage::kBlock;
}

bool is_hidden(Expr value) { return real_value(value).value_or(0) <= kHiddenScore; }

/// Of the keys that `value` does not hide. It is exact if they get the score, or zero for what is
/// `added` to the score, and all others -infinity.
MaybeLimit visible_keys(Expr value, bool added, Symbol key) {
  const std::vector<Expr>& operands = value->operands;
  const auto is_neutral = [&](Expr kept) { return added ? real_value(kept) == 0 : is_score(kept); };
  if (value->op == Op::kSelect && (is_hidden(operands[1]) || is_hidden(operands[2]))) {
    const bool outcome = is_hidden(operands[2]);
    const Expr kept = operands[outcome ? 1 : 2], hidden = operands[outcome ? 2 : 1];
    MaybeLimit limit = limit_of(operands[0], outcome, key);
    if (!is_neutral(kept)) limit = of_both(limit, visible_keys(kept, added, key));
    if (limit) limit->is_exact &= hidden == lowest(hidden.dtype());
    return limit;
  }
  if (value->op == Op::kCast && is_floating(operands[0].dtype())) {
    return of_both(visible_keys(operands[0], added, key), std::nullopt);
  }
  if (value->op != Op::kAdd || added) return std::nullopt;
  if (is_score(operands[0])) return visible_keys(operands[1], true, key);
  if (is_score(operands[1])) return visible_keys(operands[0], true, key);
  // A bias might make up for a finite mask, so both terms have to hide a key.
  const MaybeLimit limit =
      of_either(visible_keys(operands[0], false, key), visible_keys(operands[1], false, key));
  return of_both(limit, std::nullopt);
}

/// The buffers of limits in one block. Layers with the same mask share one.
class Limits {
 public:
  explicit Limits(Program& program) : program_(program) {}

  /// Appends to `steps` the loop that fills the buffer, unless that has been done.
  Buffer* stored(Sym keys, Symbol row, const Origin& origin, Steps& steps) {
    const Symbol axis = axes_.try_emplace(row->extent->id(), row).first->second;
    const Expr value = integer(substitute(keys, {{row, axis}}));
    for (const Known& known : known_) {
      if (known.axis == axis && known.value == value) return known.buffer;
    }
    Buffer* buffer =
        &program_.buffers.emplace_back(Buffer{"key_limits", DType::kInt64, {*axis->extent}});
    steps.push_back({Loop{{{axis}}, {{buffer, axis, value}}}, {"key_limits"}, origin});
    known_.push_back({axis, value, buffer});
    return buffer;
  }

  void forget_what_changes(const Step& step) {
    if (known_.empty()) return;
    const Accesses accesses = accesses_of(step);
    std::erase_if(known_, [&](const Known& known) {
      return std::ranges::any_of(loads_in(known.value),
                                 [&](Expr read) { return accesses.is_written(read->buffer); });
    });
  }

 private:
  struct Known {
    Symbol axis;
    Expr value;
    Buffer* buffer;
  };

  Program& program_;
  std::map<std::int64_t, Symbol> axes_;  ///< By extent.
  std::vector<Known> known_;
};

void limit_block(Program& program, Steps& block) {
  Limits limits(program);
  for (Step& step : std::exchange(block, {})) {
    for (Steps* inner : blocks_of(step)) limit_block(program, *inner);
    const Epilogue* map = score_map(step);
    if (const MaybeLimit limit =
            map ? visible_keys(map->store.value, false, map->column) : std::nullopt) {
      Call& call = std::get<Call>(step.action);
      auto& attention = std::get<Attention>(call.kernel);
      attention.key_limits = {limits.stored(limit->keys, map->row, step.origin, block)};
      if (limit->is_exact) {
        call.epilogue.reset();
        attention.mask.reset();
      }
    }
    limits.forget_what_changes(step);
    block.push_back(std::move(step));
  }
}

}  // namespace

void limit_keys(Program& program) {
  for (Function& function : program.functions) limit_block(program, function.steps);
}

}  // namespace ingot::compiler
