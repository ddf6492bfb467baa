// Matrix products, for the rules that are built on them.
#pragma once

#include "compiler/lowering/builder.h"

namespace ingot::compiler {

inline Shape batch_of(const Tensor& matrices) {
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}

inline Tensor transposed(const Tensor& matrices) {
  return transpose(matrices, matrices.rank() - 2, matrices.rank() - 1);
}

inline Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// [batch..., m, k] times [batch..., k, n], plus any `bias` over the last dimension. The operands'
/// batch dimensions broadcast to those of `shape`, which is the result's.
struct Product {
  Tensor a, b, bias;
  DType dtype;
  Shape shape;
  /// Set by a target that has given `b` a form which loops are to read as it is.
  bool keeps_b = false;

  bool shares_b() const { return element_count(batch_of(b)) == 1; }
  void broadcast_operands(Builder& build);
  Expr add_bias(Expr sum, const Indices& index) const {
    return bias ? sum + cast(sum.dtype(), bias.at({index.back()})) : sum;
  }
  Tensor with_bias(const Tensor& sums) const {
    return {dtype, shape, [&](const Indices& index) { return add_bias(sums.at(index), index); }};
  }
  /// Emits the kernel, with the bias in its epilogue.
  Tensor computed_by(Builder& build, Gemm gemm) const;
};

/// torch.matmul, plus `bias` over the last dimension if it is given.
Tensor matmul(Builder& build, const Tensor& a, const Tensor& b, const Tensor& bias = {});
Tensor linear(Builder& build, const Tensor& input, const Tensor& weight, const Tensor& bias);

/// Whether the tuned kernels, which are float32, can compute with the tensor.
inline bool suits_kernels(const Tensor& tensor) {
  return compute_type(tensor.dtype()) == DType::kFloat32;
}

/// The tensor as a float32 matrix whose rows are contiguous. Its last `count` dimensions are a row.
Strided as_rows(Builder& build, const Tensor& tensor, int count);

}  // namespace ingot::compiler
