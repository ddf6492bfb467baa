// A convolution with channels last, for the rules that are built on it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/lowering/operator.h"

namespace ingot::compiler {

struct ConvolutionLayer {
  Tensor input;   ///< [batch, spatial..., channels]
  Tensor weight;  ///< [groups, taps..., inputs per group, outputs per group]
  Tensor bias;
  std::vector<Window> windows;

  Sym batch() const { return input.size(0); }
  Sym groups() const { return weight.size(0); }
  Sym outputs() const { return groups() * weight.size(-1); }
  Shape taps() const { return {weight.shape().begin() + 1, weight.shape().end() - 2}; }

  Shape result_shape() const {
    Shape shape = {batch()};
    for (const Window& window : windows) shape.push_back(window.output);
    shape.push_back(outputs());
    return shape;
  }

  Expr add_bias(Expr sum, const Indices& index) const {
    return bias ? sum + cast(sum.dtype(), bias.at({index.back()})) : sum;
  }

  /// The element of `stored`, a form of the input, that meets `tap` at `pixel`; zero in the
  /// padding. `pixel` starts with the batch, and `tap` ends with a channel of the group.
  Expr padded_input(const Tensor& stored, const Indices& pixel, const Indices& tap,
                    Sym group) const;

  bool is_depthwise() const { return weight.size(-2) == 1 && groups() != 1; }
  /// Whether several groups fit in one vector, in a way that the depthwise kernels take.
  bool has_small_groups() const;
  /// The weight in the order that those kernels pack.
  Tensor weight_by_tap() const;
  /// Whether its last two dimensions have 3 taps, a stride of 1 and no dilation, in one group.
  bool is_plain_3x3() const;
  ConvolutionSizes sizes() const;
  /// Emits the kernel, with the bias in its epilogue.
  Tensor computed_by(Builder& build, Kernel kernel, DType dtype) const;
};

/// As an expression, which is yet to be stored.
Tensor convolve_in_loops(Builder& build, const ConvolutionLayer& conv);

/// Reads the node's arguments, and gives the result of `convolve` PyTorch's order of dimensions.
Tensor lower_convolution(Operator& op,
                         const std::function<Tensor(const ConvolutionLayer&)>& convolve);

}  // namespace ingot::compiler
