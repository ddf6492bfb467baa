// Arrangements of elements that several families of rules build on.
#pragma once

#include <vector>

#include "compiler/operators/table.h"

namespace ingot::compiler {

inline Tensor flattened(const Tensor& tensor) { return reshape(tensor, {tensor.elements()}); }
/// PyTorch treats a tensor of rank 0 as one of size 1 wherever it is given a dimension.
inline Tensor at_least_1d(const Tensor& tensor) {
  return tensor.rank() == 0 ? unsqueeze(tensor, 0) : tensor;
}
Tensor move_dim(const Tensor& tensor, int from, int to);

/// The parts have one type and rank.
Tensor concatenate(Builder& build, std::vector<Tensor> parts, int dim);

}  // namespace ingot::compiler
