// CUDA's entries of KernelChoices.
#pragma once

#include "compiler/operators/kernel_choices.h"

namespace ingot::compiler {

Tensor cuda_product(Builder& build, Product& product);
Tensor cuda_convolution(Builder& build, const ConvolutionLayer& layer);
Tensor cuda_attention(Builder& build, const AttentionLayer& operands, const MappedScores& mapped);

/// Gives the tensors one type: their own if they agree, and otherwise their compute type.
inline void unify_types(std::initializer_list<Tensor*> tensors) {
  const DType first = (*tensors.begin())->dtype();
  bool agree = true;
  for (const Tensor* tensor : tensors) agree &= tensor->dtype() == first;
  if (agree) return;
  for (Tensor* tensor : tensors) *tensor = widen(*tensor);
}

}  // namespace ingot::compiler
