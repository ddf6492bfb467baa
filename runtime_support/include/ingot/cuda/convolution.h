// Convolutions over one to three dimensions, through cuDNN.
#ifndef INGOT_CUDA_CONVOLUTION_H
#define INGOT_CUDA_CONVOLUTION_H

#include <ingot/cuda/accumulator.h>
#include <ingot/cuda/cudnn_convolution.h>
#include <ingot/cuda/frame.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

/// Sums are taken in float32, or float64 for double. Any size may be zero.
template <typename T>
struct Convolution : ConvolutionShape {
  const T* input = nullptr;  ///< Dense [batch][depth][height][width][input_channels].
  /// Dense [output_channels][depth tap][height tap][width tap][input_channels / groups].
  const T* weight = nullptr;
  T* result = nullptr;  ///< Dense [batch][depth][height][width][output_channels].
};

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {
namespace convolution_detail {

constexpr int kThreads = 256;

/// Where `tap` of the window for `output` lies in the input, or -1 in the padding.
__device__ __forceinline__ Index tap_position(const Window& axis, Index output, Index tap) {
  const Index position = output * axis.stride + tap * axis.dilation - axis.padding;
  return position >= 0 && position < axis.input ? position : -1;
}

template <typename T>
__device__ double convolve_at(const Convolution<T>& c, Index pixel, Index channel) {
  const Index x = pixel % c.width.output, row = pixel / c.width.output;
  const Index y = row % c.height.output, plane = row / c.height.output;
  const Index z = plane % c.depth.output, image = plane / c.depth.output;
  const Index channels = c.input_channels / c.groups;
  const Index first_channel = channel / (c.output_channels / c.groups) * channels;
  const Index taps = c.depth.kernel * c.height.kernel * c.width.kernel;
  double sum = 0;  // A float would lose too much over one long chain of additions.
  for (Index tap = 0; tap < taps; ++tap) {
    const Index w = tap_position(c.width, x, tap % c.width.kernel);
    const Index h = tap_position(c.height, y, tap / c.width.kernel % c.height.kernel);
    const Index d = tap_position(c.depth, z, tap / c.width.kernel / c.height.kernel);
    if (w < 0 || h < 0 || d < 0) continue;
    const Index source = ((image * c.depth.input + d) * c.height.input + h) * c.width.input + w;
    const T* input = c.input + source * c.input_channels + first_channel;
    const T* weight = c.weight + (channel * taps + tap) * channels;
    for (Index i = 0; i < channels; ++i) {
      sum += double{static_cast<Accumulator<T>>(input[i])} * static_cast<Accumulator<T>>(weight[i]);
    }
  }
  return sum;
}

/// One thread for each element of the result: slow, but right for whatever cuDNN does not take.
template <typename T>
__global__ void __launch_bounds__(kThreads) plain_convolution(Convolution<T> c, Index count) {
  const Index stride = Index{gridDim.x} * kThreads;
  for (Index item = Index{blockIdx.x} * kThreads + threadIdx.x; item < count; item += stride) {
    const double sum = convolve_at(c, item / c.output_channels, item % c.output_channels);
    c.result[item] = static_cast<T>(static_cast<Accumulator<T>>(sum));
  }
}

}  // namespace convolution_detail

template <typename T>
void convolution(Frame& call, const Convolution<T>& c) {
  using convolution_detail::kThreads;
  const Index input_size = c.input_elements_per_image();
  const Index result_size = c.output_elements_per_image();
  if (result_size == 0) return;
  // cuDNN counts a tensor's elements in an int, so a larger batch goes in parts. Multiples of 8
  // images keep their alignment.
  const Index fitting = INT32_MAX / max(input_size, result_size);
  const Index images = fitting >= 8 ? fitting / 8 * 8 : max(fitting, 1);
  Convolution<T> part = c;
  for (Index first = 0; first < c.batch; first += images) {
    part.batch = min(images, c.batch - first);
    part.input = c.input + first * input_size;
    part.result = c.result + first * result_size;
    if (convolve(call, {part, kCudnnType<T>, part.input, part.weight, part.result})) continue;
    const Index count = part.batch * result_size;
    call.launch(convolution_detail::plain_convolution<T>, {ceil_div(count, kThreads), kThreads},
                part, count);
  }
}

}  // namespace
}  // namespace ingot::INGOT_ABI::cuda

#endif
