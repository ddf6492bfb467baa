// Lays out the operands of a convolution as cuDNN takes them.
#include "compiler/operators/rules/convolution.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/targets/cuda/kernels.h"

namespace ingot::compiler {
namespace {

/// cuDNN pads both sides alike, but "same" padding of an even kernel is one longer at the end.
void make_padding_symmetric(ConvolutionLayer& conv) {
  for (int dim = 1; dim <= std::ssize(conv.windows); ++dim) {
    Window& window = conv.windows[dim - 1];
    if (window.symmetric_output() == window.output) continue;
    const Tensor input = conv.input;
    window.input += 1;
    conv.input = {input.dtype(), with(input.shape(), dim, window.input), [&](const Indices& index) {
                    const Expr value = input.at(index);
                    return branch(less(index[dim], input.size(dim)), value,
                                  constant(value.dtype(), 0));
                  }};
  }
}

}  // namespace

Tensor cuda_convolution(Builder& build, const ConvolutionLayer& layer) {
  if (!is_floating(layer.input.dtype())) return {};
  ConvolutionLayer conv = layer;
  const int rank = conv.weight.rank();
  if (conv.is_depthwise()) {
    // Bound by memory, so a generated kernel does as well and also does what follows.
    choose_precision(build, conv.weight, Precision::kFloat32, "depthwise");
    conv.weight = build.dense(conv.weight, dims_moving(rank, 0, rank - 2)).tensor();
    return build.dense(convolve_in_loops(build, conv)).tensor();
  }
  const DType dtype = conv.input.dtype();
  const Precision precision =
      choose_precision(build, conv.weight, Precision::kInt8, "a convolution");
  if (is_reduced(conv.weight, precision)) {
    const Tensor filters = permute(conv.weight, dims_moving(rank, rank - 1, 1));
    conv.weight =
        permute(narrow_rows(build, filters, precision, rank - 2), dims_moving(rank, 1, rank - 1));
    if (!is_integer(precision)) conv.input = rounded_to(conv.input, precision);
  }
  unify_types({&conv.input, &conv.weight});
  make_padding_symmetric(conv);
  const Convolution kernel{conv.sizes(), build.dense(conv.input).reading(),
                           build.dense(conv.weight, dims_moving(rank, rank - 1, 1)).reading()};
  return conv.computed_by(build, kernel, dtype);
}

}  // namespace ingot::compiler
