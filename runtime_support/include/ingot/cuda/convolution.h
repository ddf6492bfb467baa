// Convolutions over one to three dimensions, through cuDNN.
#ifndef INGOT_CUDA_CONVOLUTION_H
#define INGOT_CUDA_CONVOLUTION_H

#include <ingot/cuda/accumulator.h>
#include <ingot/cuda/cudnn_fused_convolution.h>
#include <ingot/cuda/items.h>
#include <ingot/cuda/packet.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

/// Sums are taken in float32, or float64 for double. Any size may be zero.
template <typename T>
struct Convolution : ConvolutionShape {
  const T* input = nullptr;  ///< Dense [batch][depth][height][width][input_channels].
  /// Dense [output_channels][depth tap][height tap][width tap][input_channels / groups].
  const T* weight = nullptr;
  T* result = nullptr;  ///< Dense [batch][depth][height][width][output_channels].
  /// Optional. The bias and then the addend, which is laid out as the result, precede the ReLU.
  const T* bias = nullptr;
  const T* addend = nullptr;
  bool has_relu = false;
  /// Whether every call has these sizes, so that it pays to let cuDNN build a kernel for them.
  bool has_fixed_sizes = false;
};

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {
namespace convolution_detail {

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
__global__ void __launch_bounds__(kItemThreads) plain_convolution(Convolution<T> c, Index count) {
  Items<>::for_each(count, [&](Index item) {
    const double sum = convolve_at(c, item / c.output_channels, item % c.output_channels);
    c.result[item] = static_cast<T>(static_cast<Accumulator<T>>(sum));
  });
}

/// What follows the sums, where cuDNN has no engine that does it all. `kWidth` divides the
/// channels.
template <typename T, int kWidth>
__global__ void __launch_bounds__(kItemThreads) finish(Convolution<T> c, Index count) {
  Items<>::for_each(count / kWidth, [&](Index item) {
    const Index at = item * kWidth;
    Packet<T, kWidth> sums = load_packet<kWidth>(c.result + at), bias = {}, addend = {};
    if (c.bias != nullptr) bias = load_packet<kWidth>(c.bias + at % c.output_channels);
    if (c.addend != nullptr) addend = load_packet<kWidth>(c.addend + at);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      using Real = Accumulator<T>;
      const Real sum = static_cast<Real>(sums[lane]) + static_cast<Real>(bias[lane]) +
                       static_cast<Real>(addend[lane]);
      sums[lane] = static_cast<T>(c.has_relu ? greater(sum, Real{0}) : sum);
    }
    store_packet(c.result + at, sums);
  });
}

template <typename T>
void convolve_part(Frame& call, const Convolution<T>& c) {
  const CudnnConvolution sums = {c, kCudnnType<T>, c.input, c.weight, c.result};
  const bool has_epilogue = c.bias != nullptr || c.addend != nullptr || c.has_relu;
  if (sizeof(T) == 2 &&
      convolve_and_finish(call, sums, {c.bias, c.addend, c.has_relu}, c.has_fixed_sizes))
    return;
  const Index count = c.batch * c.output_elements_per_image();
  if (!convolve(call, sums)) call.launch(plain_convolution<T>, Items<>::grid(count), c, count);
  if (!has_epilogue) return;
  constexpr int kWidth = 16 / sizeof(T);
  const bool has_packets = c.output_channels % kWidth == 0 && is_aligned(c.result, 16) &&
                           is_aligned(c.bias, 16) && is_aligned(c.addend, 16);
  call.launch(has_packets ? finish<T, kWidth> : finish<T, 1>,
              Items<>::grid(has_packets ? count / kWidth : count), c, count);
}

}  // namespace convolution_detail

template <typename T>
void convolution(Frame& call, const Convolution<T>& c) {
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
    if (c.addend != nullptr) part.addend = c.addend + first * result_size;
    convolution_detail::convolve_part(call, part);
  }
}

}  // namespace
}  // namespace ingot::INGOT_ABI::cuda

#endif
