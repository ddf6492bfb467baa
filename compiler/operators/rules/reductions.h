// Reductions that several families of rules build on. Their results are not yet in memory.
#pragma once

#include "compiler/operators/rules/elementwise.h"

namespace ingot::compiler {

/// The dimensions that the argument "dim" names; all of them if it is missing, None or empty.
Dims reduced_dims(const Operator& op, int rank);
/// How many elements of `tensor` go into each result.
Sym reduced_count(const Tensor& tensor, const Dims& dims);

/// The formula of each element, which it gets in the tensor's compute type.
Tensor map_elements(const Tensor& tensor, const std::function<Expr(Expr)>& formula);

inline Tensor sum_of(const Tensor& tensor, const Dims& dims, bool keep_dims = false) {
  return reduce(Reduction::kSum, tensor, dims, keep_dims);
}
Tensor mean_of(const Tensor& tensor, const Dims& dims, bool keep_dims = false);
/// Of all the elements. This one is in memory, as is the next.
Expr reduce_all(Builder& build, Reduction reduction, const Tensor& values);
/// torch.cumsum.
Tensor running_sum(Builder& build, const Tensor& tensor, int dim);
/// It keeps the dimensions.
Tensor log_sum_exp(Builder& build, const Tensor& tensor, const Dims& dims);
/// torch.linalg.vector_norm.
Tensor vector_norm(const Tensor& tensor, double order, const Dims& dims, bool keep_dims = false);

}  // namespace ingot::compiler
