// Walking, rewriting and printing expressions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/expr.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {
namespace {

/// Rebuilds expressions with symbols substituted and nodes replaced, visiting each node once.
class Rewriter {
 public:
  Rewriter(Substitution substitution, const Replacement* replacement)
      : substitution_(std::move(substitution)), replacement_(replacement) {}

  Expr rewrite(Expr value) {
    if (!is_affected(value->symbols) && !has_replaced_node(value)) return value;
    if (const auto found = done_.find(value); found != done_.end()) return found->second;
    Expr result = rebuild(value);
    if (replacement_ && result->op == replacement_->op && value->op == replacement_->op)
      result = replacement_->apply(result);
    return done_[value] = result;
  }

  Sym rewrite(Sym value) {
    if (!is_affected(value.symbols()) && !(replacement_ && !definitions_in(value).empty()))
      return value;
    return replace_symbols(value, [&](Symbol symbol) { return rewrite(symbol); });
  }

 private:
  bool has_replaced_node(Expr value) const {
    return replacement_ && (replacement_->op == Op::kLoad ? value->reads_memory : value->can_fault);
  }

  bool is_affected(const SymbolSet& symbols) const {
    return std::ranges::any_of(substitution_,
                               [&](const auto& entry) { return contains(symbols, entry.first); });
  }

  Sym rewrite(Symbol symbol) {
    if (symbol->definition) {
      const Expr definition = rewrite(Expr(symbol->definition));
      if (!symbol->extent) return as_index(definition);
      return as_index(definition, rewrite(*symbol->extent));
    }
    for (const auto& [from, to] : substitution_) {
      if (from == symbol) return to;
    }
    return symbol;
  }

  /// Fresh axes keep the replacements from being captured, and let their extents change.
  Expr rebuild_reduction(Expr value) const {
    Substitution inner = substitution_;
    std::vector<Symbol> axes;
    for (const Symbol axis : value->axes) {
      axes.push_back(Symbol::axis(Rewriter(inner, replacement_).rewrite(*axis->extent)));
      inner.insert(inner.begin(), {axis, axes.back()});
    }
    return reduce(value->reduction, axes,
                  Rewriter(inner, replacement_).rewrite(value->operands[0]));
  }

  Expr rebuild(Expr value) {
    if (value->op == Op::kIndex) return integer(rewrite(value->index));
    if (value->op == Op::kReduce) return rebuild_reduction(value);
    if (value->op == Op::kVariable) {
      const Sym name = rewrite(value->index);
      return name.symbol() ? variable(*name.symbol()) : cast(DType::kFloat64, integer(name));
    }
    if (value->op == Op::kLoad) return load(value->buffer, rewrite(value->index));
    std::vector<Expr> operands;
    for (const Expr operand : value->operands) {
      operands.push_back(rewrite(operand));
      // The side that a decided branch does not take may be meaningless, and may be large.
      if (value->op == Op::kBranch && operands.size() == 1 && integer_value(operands[0])) {
        return rewrite(value->operands[is_true(operands[0]) ? 1 : 2]);
      }
    }
    return with_operands(value, std::move(operands));
  }

  Substitution substitution_;
  const Replacement* replacement_;
  std::unordered_map<Expr, Expr> done_;
};

void collect_definitions(Sym value, std::vector<Expr>& into) {
  for (const Term& term : value.terms()) {
    for (const Atom* atom : term.factors) {
      if (!atom->symbol) {
        collect_definitions(atom->left, into);
        collect_definitions(atom->right, into);
      } else if (const Expr definition((*atom->symbol)->definition); definition) {
        if (std::ranges::find(into, definition) == into.end()) into.push_back(definition);
      }
    }
  }
}

void visit_new(Expr value, std::unordered_set<Expr>& seen,
               const std::function<void(Expr)>& visitor) {
  if (!seen.insert(value).second) return;
  for (const Expr child : children_of(value)) visit_new(child, seen, visitor);
  visitor(value);
}

std::string constant_text(Expr value) {
  if (value.dtype() == DType::kBool) return is_true(value) ? "True" : "False";
  if (is_integer(value.dtype())) return std::to_string(value->integer);
  if (is_complex(value.dtype())) return fmt::format("({}{:+}j)", value->real, value->imaginary);
  return fmt::format("{:#}", value->real);
}

std::string operand_text(Expr value) {
  const bool is_sum = value->op == Op::kIndex && value->index.terms().size() > 1;
  return infix_of(value->op).empty() && !is_sum ? to_string(value) : "(" + to_string(value) + ")";
}

std::string call_text(std::string_view name, Expr value) {
  std::vector<std::string> operands;
  for (const Expr operand : value->operands) operands.push_back(to_string(operand));
  for (const Symbol axis : value->axes) {
    operands.back() += fmt::format(" for {} < {}", axis->name, to_string(*axis->extent));
  }
  return fmt::format("{}({})", name, fmt::join(operands, ", "));
}

}  // namespace

Expr transform(Expr value, const std::function<Expr(Expr, Expr)>& rewrite) {
  std::unordered_map<Expr, Expr> done;
  const std::function<Expr(Expr)> apply = [&](Expr node) {
    if (const auto found = done.find(node); found != done.end()) return found->second;
    std::vector<Expr> operands;
    for (const Expr operand : node->operands) operands.push_back(apply(operand));
    return done[node] = rewrite(node, with_operands(node, std::move(operands)));
  };
  return apply(value);
}

Expr with_operands(Expr like, std::vector<Expr> operands) {
  if (operands == like->operands) return like;
  const Expr a = operands[0], b = operands.size() > 1 ? operands[1] : Expr();
  switch (like->op) {
    case Op::kCast:
      return cast(like.dtype(), a);
    case Op::kAdd:
      return a + b;
    case Op::kSubtract:
      return a - b;
    case Op::kMultiply:
      return a * b;
    case Op::kDivide:
      return a / b;
    case Op::kNegate:
      return -a;
    case Op::kLess:
      return less(a, b);
    case Op::kLessEqual:
      return less_equal(a, b);
    case Op::kEqual:
      return equal(a, b);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kNot:
      return ~a;
    case Op::kMinimum:
      return minimum(a, b);
    case Op::kMaximum:
      return maximum(a, b);
    case Op::kSelect:
      return select(a, b, operands[2]);
    case Op::kBranch:
      return branch(a, b, operands[2]);
    case Op::kFunction:
      return function(like.dtype(), like->text, std::move(operands));
    case Op::kChecked:
      return checked(a, b, operands[2], like->text, like->origin);
    case Op::kReduce:
      return reduce(like->reduction, like->axes, a);
    default:
      return like;
  }
}

Expr substitute(Expr value, const Substitution& substitution) {
  return Rewriter(substitution, nullptr).rewrite(value);
}

Sym substitute(Sym value, const Substitution& substitution) {
  return Rewriter(substitution, nullptr).rewrite(value);
}

Expr replace(Expr value, const Replacement& replacement) {
  return Rewriter({}, &replacement).rewrite(value);
}

Sym replace(Sym value, const Replacement& replacement) {
  return Rewriter({}, &replacement).rewrite(value);
}

Replacement blaming(const std::string& origin) {
  return {Op::kChecked, [origin](Expr check) {
            const std::vector<Expr>& parts = check->operands;
            return checked(parts[0], parts[1], parts[2], check->text,
                           check->origin.value_or(origin));
          }};
}

std::vector<Expr> definitions_in(Sym value) {
  std::vector<Expr> definitions;
  collect_definitions(value, definitions);
  return definitions;
}

std::vector<Expr> children_of(Expr value) {
  std::vector<Expr> definitions = definitions_in(value->index);
  for (const Symbol axis : value->axes) collect_definitions(*axis->extent, definitions);
  definitions.insert(definitions.begin(), value->operands.begin(), value->operands.end());
  return definitions;
}

void visit(Expr value, const std::function<void(Expr)>& visitor) {
  std::unordered_set<Expr> seen;
  visit_new(value, seen, visitor);
}

std::vector<Expr> loads_in(Expr value) {
  std::vector<Expr> loads;
  if (!value->reads_memory) return loads;
  visit(value, [&](Expr node) {
    if (node->op == Op::kLoad) loads.push_back(node);
  });
  return loads;
}

bool are_contiguous(const std::vector<Expr>& values, Symbol outer, Symbol inner) {
  bool holds = !inner->extent->depends_on(outer);
  const auto check = [&](Sym index) {
    const std::optional<Sym> step = stride_along(index, inner);
    holds = holds && step && stride_along(index, outer) == *step * *inner->extent;
  };
  for (const Expr value : values) {
    visit(value, [&](Expr node) {
      check(node->index);
      for (const Symbol axis : node->axes) check(*axis->extent);
    });
  }
  return holds;
}

std::optional<Sym> margin_of(Expr comparison) {
  if (comparison->op != Op::kLess && comparison->op != Op::kLessEqual) return std::nullopt;
  if (comparison->operands[0].dtype() != DType::kInt64) return std::nullopt;
  const Expr difference = comparison->operands[1] - comparison->operands[0];
  if (difference->op != Op::kIndex) return std::nullopt;
  return difference->index + (comparison->op == Op::kLessEqual ? 1 : 0);
}

std::string_view infix_of(Op op) {
  constexpr std::array<std::pair<Op, std::string_view>, 10> kOperators = {{{Op::kAdd, "+"},
                                                                           {Op::kSubtract, "-"},
                                                                           {Op::kMultiply, "*"},
                                                                           {Op::kDivide, "/"},
                                                                           {Op::kLess, "<"},
                                                                           {Op::kLessEqual, "<="},
                                                                           {Op::kEqual, "=="},
                                                                           {Op::kAnd, "&"},
                                                                           {Op::kOr, "|"},
                                                                           {Op::kXor, "^"}}};
  for (const auto& [candidate, text] : kOperators) {
    if (candidate == op) return text;
  }
  return {};
}

std::string to_string(Expr value) {
  if (!value) return "<none>";
  const std::vector<Expr>& operands = value->operands;
  constexpr std::array<std::string_view, 4> kReductions = {"sum", "product", "min", "max"};
  switch (value->op) {
    case Op::kConstant:
      return constant_text(value);
    case Op::kIndex:
    case Op::kVariable:
      return to_string(value->index);
    case Op::kLoad:
      return fmt::format("{}[{}]", value->buffer->name, to_string(value->index));
    case Op::kCast:
      return call_text(name_of(value.dtype()), value);
    case Op::kNegate:
      return "-" + operand_text(operands[0]);
    case Op::kNot:
      return (value.dtype() == DType::kBool ? "not " : "~") + operand_text(operands[0]);
    case Op::kMinimum:
      return call_text("min", value);
    case Op::kMaximum:
      return call_text("max", value);
    case Op::kSelect:
      return call_text("select", value);
    case Op::kBranch:
      return call_text("branch", value);
    case Op::kFunction:
      return call_text(value->text, value);
    case Op::kChecked:
      return call_text("checked", value);
    case Op::kReduce:
      return call_text(kReductions[static_cast<int>(value->reduction)], value);
    default:
      return fmt::format("{} {} {}", operand_text(operands[0]), infix_of(value->op),
                         operand_text(operands[1]));
  }
}

}  // namespace ingot::compiler
