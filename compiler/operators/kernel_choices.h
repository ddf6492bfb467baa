// How a target takes the layers that may have kernels.
#pragma once

#include <cstdint>
#include "compiler/lowering/builder.h"

namespace ingot::compiler {

struct AttentionLayer;
struct ConvolutionLayer;
struct MappedScores;
struct Product;
struct Sweep;

/// An entry emits a kernel and returns its result. Where it is null, or returns an absent tensor or
/// false, the rule makes loops.
struct KernelChoices {
  /// Neither the result's columns nor the terms of a sum are as few as one.
  Tensor (*product)(Builder&, Product&) = nullptr;
  /// No operand is empty, and it is not pointwise.
  Tensor (*convolution)(Builder&, const ConvolutionLayer&) = nullptr;
  /// The operands suit kernels and are not empty, and no head is larger than `max_head_size`.
  Tensor (*attention)(Builder&, const AttentionLayer&, const MappedScores&) = nullptr;
  std::int64_t max_head_size = 0;
  /// The sweep is in float32 and has no projection.
  bool (*recurrent)(Builder&, const Sweep&) = nullptr;
  /// Over the last `count` dimensions. The weight and the bias may be absent.
  Tensor (*layer_norm)(Builder&, const Tensor& input, int count, Expr epsilon, const Tensor& weight,
                       const Tensor& bias) = nullptr;
  /// Along the last dimension, which is innermost in memory.
  Tensor (*softmax)(Builder&, const Tensor& input, bool logarithm) = nullptr;
  /// The rows at `indices` of an embedding's table.
  Tensor (*lookup)(Builder&, const Tensor& table, const Tensor& indices) = nullptr;
  /// The cumulative sum or product along `dim`.
  Tensor (*running_total)(Builder&, const Tensor& input, int dim, Reduction) = nullptr;
};

inline const KernelChoices& kernel_choices(const Builder& build) {
  static constexpr KernelChoices kNone;
  return build.target().kernels != nullptr ? *build.target().kernels : kNone;
}

/// What the target's `entry` makes of the arguments.
template <typename Entry, typename... Arguments>
auto try_kernel(Builder& build, Entry KernelChoices::* entry, Arguments&&... arguments) {
  const Entry chosen = kernel_choices(build).*entry;
  using Result = decltype(chosen(build, arguments...));
  return chosen != nullptr ? chosen(build, arguments...) : Result();
}

}  // namespace ingot::compiler
