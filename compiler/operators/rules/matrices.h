// Batches of matrices, for the rules of linear algebra.
#pragma once

#include "compiler/operators/rules/matmul.h"

namespace ingot::compiler {

Tensor adjoint(const Tensor& a);
Tensor identity(DType dtype, const Shape& batch, Sym size);
/// One triangle of each matrix, and zeros in the other.
Tensor triangle(const Tensor& a, bool is_upper, bool is_unit = false);
/// A row-major copy for a kernel to work on.
Strided working_copy(Builder& build, const Tensor& matrices);
void require_square(Builder& build, const Tensor& a);
/// In falling order.
Tensor singular_values(Builder& build, const Tensor& a);

}  // namespace ingot::compiler
