// Matrix products, for the rules that are built on them.
#pragma once

#include "compiler/ops/builder.h"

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

/// torch.matmul, plus `bias` over the last dimension if it is given.
Tensor matmul(Builder& build, const Tensor& a, const Tensor& b, const Tensor& bias = {});
Tensor linear(Builder& build, const Tensor& input, const Tensor& weight, const Tensor& bias);

/// Whether the tuned kernels, which are float32, can compute with the tensor.
inline bool suits_kernels(const Tensor& tensor) {
  return compute_type(tensor.dtype()) == DType::kFloat32;
}

/// The tensor as a float32 matrix whose rows are contiguous. Its last `count` dimensions are a row.
Strided as_rows(Builder& build, const Tensor& tensor, int count);

/// A field of a kernel's arguments.
inline Field field(std::string name, Sym value) { return {std::move(name), integer(value)}; }

}  // namespace ingot::compiler
