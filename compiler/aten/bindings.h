// The values that symbols have during one evaluation.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "compiler/ir/expr.h"

namespace ingot::compiler {

class Bindings {
 public:
  /// Computes a kFunction expression from constant operands.
  using FunctionCaller = std::function<Expr(Expr call, const std::vector<Expr>& operands)>;

  explicit Bindings(FunctionCaller call_function) : call_function_(std::move(call_function)) {}

  /// Whether all of the symbols have values.
  bool has(const SymbolSet& symbols) const;
  std::int64_t evaluate(Sym value) const;
  std::vector<std::int64_t> evaluate(const Shape& values) const;
  /// A constant.
  Expr evaluate(Expr value) const;

  /// If `pattern` has just one symbol without a value, gives it the one for which `pattern` comes
  /// closest to the constant `actual`.
  void solve(Expr pattern, Expr actual);

 private:
  Expr value_of(Symbol symbol) const;

  FunctionCaller call_function_;
  std::map<Symbol, Expr> values_;
};

}  // namespace ingot::compiler
