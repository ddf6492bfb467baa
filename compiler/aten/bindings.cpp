// Evaluates scalar expressions by folding them over constants.
#include "compiler/aten/bindings.h"

#include <algorithm>
#include <iterator>

#include "compiler/ir/error.h"

namespace ingot::compiler {

bool Bindings::has(const SymbolSet& symbols) const {
  return std::ranges::all_of(symbols, [this](Symbol symbol) {
    return symbol->definition != nullptr || values_.contains(symbol);
  });
}

Expr Bindings::value_of(Symbol symbol) const {
  if (symbol->definition != nullptr) return evaluate(Expr(symbol->definition));
  const auto found = values_.find(symbol);
  if (found == values_.end()) {
    throw UserError("no result has the shape from which the archive takes the size " +
                    symbol->name);
  }
  return found->second;
}

std::int64_t Bindings::evaluate(Sym value) const {
  const auto number = [this](Symbol symbol) -> Sym { return *integer_value(value_of(symbol)); };
  const std::optional<std::int64_t> result = replace_symbols(value, number).constant();
  if (!result) throw UserError(to_string(value) + " divides by zero");
  return *result;
}

std::vector<std::int64_t> Bindings::evaluate(const Shape& values) const {
  std::vector<std::int64_t> result;
  for (const Sym value : values) result.push_back(evaluate(value));
  return result;
}

Expr Bindings::evaluate(Expr value) const {
  switch (value->op) {
    case Op::kConstant:
      return value;
    case Op::kIndex:
      return integer(evaluate(value->index));
    case Op::kVariable:
      return value_of(*value->index.symbol());
    case Op::kSelect:
    case Op::kBranch:
      return evaluate(value->operands[is_true(evaluate(value->operands[0])) ? 1 : 2]);
    case Op::kChecked:
      if (!is_true(evaluate(value->operands[0]))) throw UserError(value->text);
      return evaluate(value->operands[1]);
    default:
      break;
  }
  std::vector<Expr> operands;
  for (const Expr operand : value->operands) operands.push_back(evaluate(operand));
  const Expr result =
      value->op == Op::kFunction ? call_function_(value, operands) : with_operands(value, operands);
  if (result->op != Op::kConstant) internal_error("cannot evaluate " + to_string(value));
  return result;
}

void Bindings::solve(Expr pattern, Expr actual) {
  SymbolSet unknown;
  std::ranges::copy_if(pattern->symbols, std::back_inserter(unknown),
                       [this](Symbol symbol) { return !has({symbol}); });
  if (unknown.size() != 1) return;
  const Symbol symbol = unknown[0];
  if (pattern->op == Op::kVariable) {
    values_[symbol] = cast(DType::kFloat64, actual);
    return;
  }
  if (pattern->op == Op::kIndex && !stride_along(pattern->index, symbol)) return;

  // The pattern is linear in the symbol; a bool compares it with 0 or 1.
  const auto at = [&](std::int64_t guess) {
    values_[symbol] = integer(guess);
    return *integer_value(cast(DType::kInt64, evaluate(pattern)));
  };
  const std::int64_t intercept = at(0);
  const std::int64_t slope = at(1) - intercept;
  if (slope == 0) {
    values_.erase(symbol);
  } else {
    values_[symbol] = integer((*integer_value(cast(DType::kInt64, actual)) - intercept) / slope);
  }
}

}  // namespace ingot::compiler
