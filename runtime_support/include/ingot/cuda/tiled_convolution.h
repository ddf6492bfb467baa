// A convolution, and what the model does with its result, in one kernel.
#ifndef INGOT_CUDA_TILED_CONVOLUTION_H
#define INGOT_CUDA_TILED_CONVOLUTION_H

#include <ingot/cuda/convolution.h>
#include <ingot/cuda/tiled_launch.h>

namespace ingot::INGOT_ABI::cuda {

namespace {
namespace convolution_detail {

/// False if the kernel's ints or its bits for taps are too few.
template <typename T>
bool describe_windows(const Convolution<T>& c, TiledProduct<T>& p) {
  const Window* windows[] = {&c.width, &c.height, &c.depth};
  const Index channels = c.input_channels / c.groups;
  Index terms = channels, bits = 0, step = c.input_channels, reach = 0;
  for (int i = 0; i < 3; ++i) {
    const Window& window = *windows[i];
    reach += (window.padding + window.kernel * window.dilation + window.stride) * step;
    if (channels == 0 || reach > INT32_MAX / 2) return false;
    p.axes[i] = {Divisor(window.output),           Divisor(window.kernel),
                 static_cast<int>(window.input),   static_cast<int>(window.stride),
                 static_cast<int>(window.padding), static_cast<int>(window.dilation),
                 static_cast<int>(step),           static_cast<int>(bits)};
    terms *= window.kernel;
    bits += window.kernel;
    step *= window.input;
  }
  p.channels = Divisor(channels);
  p.k = p.b_row_stride = static_cast<int>(terms);
  p.a_row_stride = static_cast<int>(step);
  return bits <= 31 && terms <= tiled_detail::kMaxRowStride && p.m <= INT32_MAX &&
         c.batch * step <= INT32_MAX / 2;
}

}  // namespace convolution_detail

/// `kernel` is built on multiply_tiles, and takes `arguments` after the product. `c` has no result.
template <typename Tile, typename T, typename... Parameters, typename... Arguments>
void convolution(Frame& call, Convolution<T> c, void (*kernel)(TiledProduct<T>, Parameters...),
                 Arguments... arguments) {
  TiledProduct<T> p;
  p.m = c.batch * c.depth.output * c.height.output * c.width.output;
  if (p.m == 0 || c.output_channels == 0) return;
  p.n = static_cast<int>(c.output_channels / c.groups);
  p.groups = static_cast<int>(c.groups);
  p.a = c.input;
  p.b = c.weight;
  if (!convolution_detail::describe_windows(c, p) ||
      !tiled_detail::takes_product<Tile>(call, p, Rows::kOfWindows, kernel)) {
    c.result = call.scratch<T>(p.m * c.output_channels, Scratch::kOfStep);
    p.sums = reinterpret_cast<float*>(c.result);
    p.is_computed = true;
    convolution(call, c);
  }
  const Grid grid = tiled_detail::share_out<Tile>(call, p);
  call.launch(kernel, grid, p, arguments...);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
