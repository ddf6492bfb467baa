// Complex numbers in other forms, for the rules that produce them.
#pragma once

#include "compiler/lowering/tensor.h"

namespace ingot::compiler {

Expr conjugate(Expr x);
/// With a last dimension of 2 for the parts.
Tensor as_real(const Tensor& numbers);

}  // namespace ingot::compiler
