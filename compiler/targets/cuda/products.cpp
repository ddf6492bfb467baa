// Lays out the operands of a matrix product as cuBLASLt takes them.
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/targets/cuda/kernels.h"

namespace ingot::compiler {
namespace {

/// Whether its last two dimensions are a row-major or a column-major matrix with any padding.
bool is_blas_matrix(const Strided& view) {
  const auto is_inner = [&](int inner, int outer) {
    return (view.shape[inner] == 1 || view.strides[inner] == 1) &&
           (view.shape[outer] == 1 || known_le(view.shape[inner], view.strides[outer]));
  };
  return is_inner(3, 2) || is_inner(2, 3);
}

/// `shape` is [outer, inner, rows, columns].
MatrixBatch as_matrices(Builder& build, const Tensor& tensor, const Shape& shape) {
  std::optional<Strided> view = find_strided(reshape(tensor, shape));
  if (!view || view->buffer->dtype != tensor.dtype() || !is_blas_matrix(*view)) {
    // Stored in its own shape, which keeps the indices of its operands simple.
    const Strided stored = build.dense(tensor);
    view = {stored.buffer, stored.offset, shape, row_major_strides(shape)};
  }
  if (view->strides[2] != 1 && shape[3] == 1) view->strides[3] = 1;
  if (view->strides[3] != 1) view->strides[2] = 1;
  return {view->reading(), view->strides[2], view->strides[3], view->strides[0], view->strides[1]};
}

/// Gives the operands the types that a GPU multiplies in for the precision of `b`. Tensor cores
/// take both in 16 bits. Integers are scaled as a generated kernel reads them, or ahead of
/// cuBLASLt. Says whether it has changed `b`.
bool narrow_on_device(Builder& build, Tensor& a, Tensor& b, bool uses_kernel) {
  const Precision precision = choose_precision(build, b);
  if (!is_reduced(b, precision)) return false;
  Tensor rows = narrow_rows(build, transposed(b), precision, 1);
  if (uses_kernel && is_integer(precision)) rows = build.dense(rows).tensor();
  if (uses_kernel && !is_integer(precision)) a = rounded_to(a, precision);
  b = transposed(rows);
  return true;
}

/// `a` is [batch..., m, k], and `b` is [batch..., k, n] or a single matrix.
Gemm gemm_of(Builder& build, Tensor a, Tensor b) {
  unify_types({&a, &b});
  const Shape batch = batch_of(b);
  Gemm gemm{.m = a.size(-2), .n = b.size(-1), .k = a.size(-1)};
  if (element_count(batch) == 1) {
    gemm.m *= element_count(batch_of(a));
  } else {
    gemm.outer_batches = element_count(without(batch, std::ssize(batch) - 1));
    gemm.inner_batches = batch.back();
  }
  gemm.a = as_matrices(build, a, {gemm.outer_batches, gemm.inner_batches, gemm.m, gemm.k});
  gemm.b = as_matrices(build, b, {gemm.outer_batches, gemm.inner_batches, gemm.k, gemm.n});
  return gemm;
}

}  // namespace

Tensor cuda_product(Builder& build, Product& product) {
  const Sym results = element_count(product.shape);
  // A lone row is bound by memory, and a generated kernel also does what follows it.
  const bool uses_library =
      is_floating(product.a.dtype()) && results != 0 && results != product.b.size(-1);
  product.keeps_b = narrow_on_device(build, product.a, product.b, uses_library);
  if (!uses_library) return {};
  if (!product.shares_b()) product.broadcast_operands(build);
  return product.computed_by(build, gemm_of(build, product.a, product.b));
}

}  // namespace ingot::compiler
