// A convolution with its bias, residual and ReLU, as one of cuDNN's graphs.
#ifndef INGOT_CUDA_CUDNN_FUSED_CONVOLUTION_H
#define INGOT_CUDA_CUDNN_FUSED_CONVOLUTION_H

#include <ingot/cuda/cudnn_convolution.h>
#include <ingot/cuda/cudnn_graph.h>

#include <vector>

namespace ingot::INGOT_ABI::cuda {

struct CudnnEpilogue {
  const void* bias;
  const void* addend;
  bool has_relu;
};

inline void describe_convolution(CudnnGraph& graph, const CudnnConvolution& c, CudnnEpilogue then) {
  using Sizes = CudnnGraph::Sizes;
  const ConvolutionShape& shape = c.shape;
  std::vector<Window> axes = {shape.depth, shape.height, shape.width};
  if (shape.depth.input == 1 && shape.depth.padding == 0) axes.erase(axes.begin());
  const auto along = [&](Sizes sizes, Index Window::* size) {
    for (const Window& axis : axes) sizes.push_back(axis.*size);
    return sizes;
  };
  const auto channels_last = [](const Sizes& sizes) {
    Sizes strides(sizes.size(), 1);
    strides[0] = sizes[1];
    for (std::size_t k = sizes.size() - 1; k >= 2; strides[0] *= sizes[k--])
      strides[k] = strides[0];
    return strides;
  };
  const auto operand = [&](const Sizes& sizes) {
    return graph.operand(c.type, sizes, channels_last(sizes));
  };
  const Sizes sizes = along({shape.batch, shape.output_channels}, &Window::output);
  Sizes bias_sizes(sizes.size(), 1);
  bias_sizes[1] = shape.output_channels;
  const CudnnGraph::Tensor input =
      operand(along({shape.batch, shape.input_channels}, &Window::input));
  const CudnnGraph::Tensor weight =
      operand(along({shape.output_channels, shape.input_channels / shape.groups}, &Window::kernel));
  const CudnnGraph::Tensor result = operand(sizes);
  int steps_left = int{then.addend != nullptr} + int{then.bias != nullptr} + int{then.has_relu};
  const auto next = [&] {
    return steps_left-- == 0 ? result : graph.between(sizes, channels_last(sizes));
  };

  constexpr cudnnConvolutionMode_t kMode = CUDNN_CROSS_CORRELATION;
  constexpr float kOne = 1, kZero = 0;
  const auto rank = static_cast<std::int64_t>(axes.size());
  const Sizes padding = along({}, &Window::padding);
  CudnnGraph::Node windows = graph.describe(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &CudnnGraph::kFloat},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &kMode},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &rank},
       CudnnGraph::attribute(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, padding),
       CudnnGraph::attribute(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, padding),
       CudnnGraph::attribute(CUDNN_ATTR_CONVOLUTION_DILATIONS, along({}, &Window::dilation)),
       CudnnGraph::attribute(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, along({}, &Window::stride))});
  CudnnGraph::Tensor value = next();
  graph.add(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            {CudnnGraph::attribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input.node),
             CudnnGraph::attribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weight.node),
             CudnnGraph::attribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, value.node),
             CudnnGraph::attribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, windows),
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, &kOne},
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, &kZero}});
  if (then.addend != nullptr)
    value = graph.map(CUDNN_POINTWISE_ADD, {value, operand(sizes)}, next());
  if (then.bias != nullptr)
    value = graph.map(CUDNN_POINTWISE_ADD, {value, operand(bias_sizes)}, next());
  if (then.has_relu) graph.map(CUDNN_POINTWISE_RELU_FWD, {value}, next());
}

/// For 16-bit tensors. False if cuDNN offers no engine; true if it is enqueued or the call has
/// failed.
inline bool convolve_and_finish(Frame& call, const CudnnConvolution& c, CudnnEpilogue then,
                                bool has_fixed_sizes) {
  if (!c.is_valid() || !is_aligned(then.bias, 16) || !is_aligned(then.addend, 16)) return false;
  const Window &d = c.shape.depth, &h = c.shape.height, &w = c.shape.width;
  // clang-format off
  const Key key = {
      c.shape.input_channels, c.shape.output_channels, c.shape.batch, c.shape.groups, c.type,
      w.input, w.kernel, w.stride, w.padding, w.dilation,
      h.input, h.kernel, h.stride, h.padding, h.dilation,
      d.input, d.kernel, d.stride, d.padding, d.dilation,
      then.bias != nullptr, then.addend != nullptr, then.has_relu};
  // clang-format on
  std::vector<const void*> addresses = {c.input, c.weight, c.result};
  for (const void* term : {then.addend, then.bias}) {
    if (term != nullptr) addresses.push_back(term);
  }
  return CudnnGraphs::run(
      call, key, /*may_compile=*/has_fixed_sizes,
      [&](CudnnGraph& graph) { describe_convolution(graph, c, then); }, addresses);
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
