#include "compiler/operators/rules/matrices.h"

#include "compiler/lowering/operator.h"
#include "compiler/operators/rules/conversions.h"
#include "compiler/operators/rules/formulas.h"

namespace ingot::compiler {

Tensor adjoint(const Tensor& a) {
  const Tensor flipped = transposed(a);
  return {a.dtype(), flipped.shape(), [&](const Indices& at) { return conjugate(flipped.at(at)); }};
}

Tensor identity(DType dtype, const Shape& batch, Sym size) {
  return {dtype, joined(batch, {size, size}),
          [&](const Indices& index) { return equal(index[batch.size()], index.back()); }};
}

Tensor triangle(const Tensor& a, bool is_upper, bool is_unit) {
  return {a.dtype(), a.shape(), [&](const Indices& index) {
            const Sym row = index[a.rank() - 2], column = index.back();
            const Expr x = a.at(index);
            return select(boolean(is_unit) & equal(row, column), number_like(x, 1),
                          zero_where(is_upper ? less(column, row) : less(row, column), x));
          }};
}

Strided working_copy(Builder& build, const Tensor& matrices) {
  const DType real = real_type(matrices.dtype());
  if (real != DType::kFloat32 && real != DType::kFloat64) decline("it needs float32 or float64");
  const Strided copy = build.allocate(matrices.dtype(), matrices.shape());
  build.assign(copy, matrices);
  return copy;
}

void require_square(Builder& build, const Tensor& a) {
  build.require_equal(a.size(-2), a.size(-1), "the matrix must be square");
}

}  // namespace ingot::compiler
