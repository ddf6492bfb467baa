// Our symbolic scalars as libtorch's SymInt, SymFloat and SymBool.
#pragma once

#include <c10/core/Scalar.h>
#include <c10/core/SymInt.h>

#include <vector>

#include "compiler/ir/expr.h"

namespace ingot::compiler {

/// Thrown where libtorch needs the number behind a symbol.
struct NeedsNumber {};

/// While it lives, libtorch may branch on symbols. It takes the way that their hints take, and each
/// such condition is listed here.
class Assumptions {
 public:
  Assumptions();
  ~Assumptions();
  Assumptions(const Assumptions&) = delete;
  Assumptions& operator=(const Assumptions&) = delete;

  std::vector<Expr> conditions;
};

/// `value` is a bool, an int64 or a float64, and need not be constant.
c10::Scalar symbolic_scalar(Expr value);
c10::SymInt symbolic_size(Sym value);
/// Of a scalar that is symbolic.
Expr expression_of(const c10::Scalar& scalar);
Sym formula_of(const c10::SymInt& size);

/// The constant that `value` is if each symbol takes its hint, or else what `values` gives it.
Expr example_of(Expr value, const Substitution& values = {});

}  // namespace ingot::compiler
