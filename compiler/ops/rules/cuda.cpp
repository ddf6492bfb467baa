// Lays out the operands of a matrix product as cuBLASLt takes them.
#include "compiler/ops/rules/cuda.h"

#include "compiler/ops/rules/matmul.h"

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
Strided as_matrices(Builder& build, const Tensor& tensor, const Shape& shape) {
  std::optional<Strided> view = find_strided(reshape(tensor, shape));
  if (!view || view->buffer->dtype != tensor.dtype() || !is_blas_matrix(*view)) {
    // Stored in its own shape, which keeps the indices of its operands simple.
    const Strided stored = build.dense(tensor);
    view = {stored.buffer, stored.offset, shape, row_major_strides(shape)};
  }
  if (view->strides[2] != 1 && shape[3] == 1) view->strides[3] = 1;
  if (view->strides[3] != 1) view->strides[2] = 1;
  return *view;
}

void add_operand(const std::string& name, const Strided& view, std::vector<Field>& fields) {
  fields.insert(fields.end(), {{name, view.reading()},
                               field(name + "_row_stride", view.strides[2]),
                               field(name + "_column_stride", view.strides[3])});
  if (view.shape[0] != 1) fields.push_back(field(name + "_outer_stride", view.strides[0]));
  if (view.shape[1] != 1) fields.push_back(field(name + "_inner_stride", view.strides[1]));
}

}  // namespace

Call device_gemm(Builder& build, Tensor a, Tensor b) {
  unify_types({&a, &b});
  const Shape batch = batch_of(b);
  const Sym k = a.size(-1), n = b.size(-1);
  Sym outer = 1, inner = 1, m = a.size(-2);
  if (element_count(batch) == 1) {
    m *= element_count(batch_of(a));
  } else {
    outer = element_count(without(batch, std::ssize(batch) - 1));
    inner = batch.back();
  }
  Call call = device_call("gemm", "Gemm", {field("m", m), field("n", n), field("k", k)});
  if (outer != 1) call.fields.push_back(field("outer_batches", outer));
  if (inner != 1) call.fields.push_back(field("inner_batches", inner));
  add_operand("a", as_matrices(build, a, {outer, inner, m, k}), call.fields);
  add_operand("b", as_matrices(build, b, {outer, inner, k, n}), call.fields);
  call.flops = 2 * outer * inner * m * n * k;
  return call;
}

}  // namespace ingot::compiler
