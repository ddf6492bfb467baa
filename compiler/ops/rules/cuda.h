// What the rules need to call the kernels and libraries of ingot/cuda.
#pragma once

#include <initializer_list>
#include <string>

#include "compiler/ops/builder.h"

namespace ingot::compiler {

inline bool targets_cuda(Builder& build) { return build.program().target == Target::kCuda; }

/// A call of ingot::cuda::`kernel`, which <ingot/cuda/`kernel`.h> declares. The types of its
/// pointers supply any template arguments of `arguments_type`.
inline Call device_call(const std::string& kernel, const std::string& arguments_type,
                        std::vector<Field> fields) {
  return {.kernel = "ingot::cuda::" + kernel,
          .arguments_type = "ingot::cuda::" + arguments_type,
          .fields = std::move(fields),
          .header = "ingot/cuda/" + kernel + ".h"};
}

/// Gives the tensors one type: their own if they agree, and otherwise their compute type.
inline void unify_types(std::initializer_list<Tensor*> tensors) {
  const DType first = (*tensors.begin())->dtype();
  bool agree = true;
  for (const Tensor* tensor : tensors) agree &= tensor->dtype() == first;
  if (agree) return;
  for (Tensor* tensor : tensors) *tensor = widen(*tensor);
}

/// The product through cuBLASLt, without its epilogue. `a` is [batch..., m, k], and `b` is
/// [batch..., k, n] or a single matrix.
Call device_gemm(Builder& build, Tensor a, Tensor b);

}  // namespace ingot::compiler
