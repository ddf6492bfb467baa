// Arithmetic on Python's bool, int and float, by Python's rules.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "compiler/frontend/python_syntax.h"
#include "compiler/ir/expr.h"

namespace ingot::compiler {

/// Calls a function of `operator`, `math`, `torch` or sympy, given its unqualified name. Integer
/// results are symbolic integers. Throws UserError for an unknown function or wrong operands.
Expr call_python(std::string_view name, const std::vector<Expr>& operands);

/// `leaf` is asked first about every subexpression, and gives no expression for those it leaves to
/// the usual rules. Throws UserError.
Expr evaluate(const Syntax& syntax, const std::function<Expr(const Syntax&)>& leaf);

/// Python's `int(value)` and `bool(value)`.
Sym to_int(Expr value);
Expr to_bool(Expr value);

}  // namespace ingot::compiler
