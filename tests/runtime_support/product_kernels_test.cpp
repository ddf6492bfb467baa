// Matrix products and convolutions against plain loops.
#include <ingot/cpu/winograd_matrices.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "kernel_rig.h"

namespace ingot::testing {
namespace {

/// Rounding errors of a float32 sum of `terms` products in [-1, 1] grow about linearly.
double sum_tolerance(Index terms) { return 1e-7 * static_cast<double>(terms + 8); }

enum class Layout { kPacked, kRows, kColumns, kScattered };

void check_gemm(Index m, Index n, Index k, Layout layout, Index outer = 1, Index inner = 1) {
  CAPTURE(m, n, k, layout, outer, inner);
  Gemm gemm{m, n, k, outer, inner};
  // A is shared along the inner batch and B along the outer one.
  gemm.a_row_stride = k + 3;
  gemm.a_outer_stride = m * gemm.a_row_stride;
  const Floats a(max(outer * gemm.a_outer_stride - 3, 0));
  const Index spread = layout == Layout::kScattered ? 2 : 1;
  const Floats b(inner * k * n * spread);
  gemm.b_row_stride = layout == Layout::kColumns ? 1 : n * spread;
  gemm.b_column_stride = layout == Layout::kColumns ? k : spread;
  gemm.b_inner_stride = k * n * spread;

  std::vector<double> expected(outer * inner * m * n);
  for (Index row = 0; row < outer * inner * m; ++row) {
    const float* left = a.data() + row / m / inner * gemm.a_outer_stride + row % m * (k + 3);
    const float* right = b.data() + row / m % inner * gemm.b_inner_stride;
    for (Index j = 0; j < n; ++j) {
      double sum = 0;
      for (Index p = 0; p < k; ++p) {
        sum += double{left[p]} * right[p * gemm.b_row_stride + j * gemm.b_column_stride];
      }
      expected[row * n + j] = sum;
    }
  }
  const Floats panels(packed(b.data(), inner, k, n));
  const Floats destination(std::ssize(expected));
  gemm.destination = {destination.data(), n};
  gemm.a = a.data();
  gemm.b_is_packed = layout == Layout::kPacked;
  gemm.b = gemm.b_is_packed ? panels.data() : b.data();
  if (gemm.b_is_packed) gemm.b_inner_stride = k * round_up(n, kPanelWidth);
  check_matrix(expected, n, sum_tolerance(k), [&](auto& kernels, auto& context, auto epilogue) {
    kernels.gemm(context, gemm, epilogue);
  });
}

Window window(Index input, Index kernel, Index stride = 1, Index padding = 0, Index dilation = 1) {
  const Index output = floor_div(input + 2 * padding - dilation * (kernel - 1) - 1, stride) + 1;
  return {input, output, kernel, stride, padding, dilation};
}

/// Moves `pixel` one axis inwards, to the input under `tap`; -1 stands for padding.
Index input_pixel(Index pixel, const Window& axis, Index output, Index tap) {
  const Index position = output * axis.stride - axis.padding + tap * axis.dilation;
  return pixel < 0 || position < 0 || position >= axis.input ? -1 : pixel * axis.input + position;
}

/// `filter` is dense [group][tap][input channel][output channel].
std::vector<double> convolve(const Convolution& c, const float* input, const float* filter) {
  const Index inputs = c.input_channels / c.groups;
  const Index outputs = c.output_channels / c.groups;
  const Index taps = c.depth.kernel * c.height.kernel * c.width.kernel;
  const Index pixels = c.batch * c.depth.output * c.height.output * c.width.output;
  std::vector<double> result(pixels * c.output_channels);
  for (Index pixel = 0; pixel < pixels; ++pixel) {
    const Index line = pixel / c.width.output;
    const Index plane = line / c.height.output;
    for (Index tap = 0; tap < taps; ++tap) {
      const Index tap_line = tap / c.width.kernel;
      Index source = plane / c.depth.output;
      source = input_pixel(source, c.depth, plane % c.depth.output, tap_line / c.height.kernel);
      source = input_pixel(source, c.height, line % c.height.output, tap_line % c.height.kernel);
      source = input_pixel(source, c.width, pixel % c.width.output, tap % c.width.kernel);
      for (Index channel = 0; source >= 0 && channel < c.input_channels; ++channel) {
        const Index group = channel / inputs;
        const double x = input[source * c.input_channels + channel];
        const float* weights =
            filter + ((group * taps + tap) * inputs + channel % inputs) * outputs;
        double* sums = result.data() + pixel * c.output_channels + group * outputs;
        for (Index j = 0; j < outputs; ++j) sums[j] += x * weights[j];
      }
    }
  }
  return result;
}

void check_convolution(Convolution c) {
  CAPTURE(c.batch, c.groups, c.input_channels, c.output_channels, c.width.input, c.width.kernel);
  const Index k = c.depth.kernel * c.height.kernel * c.width.kernel * c.input_channels / c.groups;
  const Floats input(c.batch * c.depth.input * c.height.input * c.width.input * c.input_channels);
  const Floats filter(k * c.output_channels);
  const Floats weight(packed(filter.data(), c.groups, k, c.output_channels / c.groups));
  c.input = input.data();
  c.weight = weight.data();
  check_matrix(convolve(c, input.data(), filter.data()), c.output_channels, sum_tolerance(k),
               [&](auto& kernels, auto& context, auto epilogue) {
                 kernels.convolution(context, c, epilogue);
               });
}

void check_depthwise(DepthwiseConvolution c) {
  CAPTURE(c.batch, c.channels, c.width.input, c.width.kernel, c.width.stride, c.width.padding);
  const Index groups = c.channels / c.group_outputs;
  const Index taps = c.height.kernel * c.width.kernel * c.group_inputs;
  const Floats input(c.batch * c.height.input * c.width.input * groups * c.group_inputs);
  const Floats filter(c.channels * taps);
  std::vector<float> by_tap(c.channels * taps);
  for (Index i = 0; i < c.channels * taps; ++i) {
    const Index row = i / c.group_outputs;
    by_tap[row % taps * c.channels + row / taps * c.group_outputs + i % c.group_outputs] =
        filter[i];
  }
  const Floats weight(packed(by_tap.data(), 1, taps, c.channels));
  c.input = input.data();
  c.weight = weight.data();
  const Convolution grouped{c.batch,  max(groups, 1), groups * c.group_inputs, c.channels, {},
                            c.height, c.width};
  check_matrix(convolve(grouped, input.data(), filter.data()), c.channels, sum_tolerance(taps),
               [&](auto& kernels, auto& context, auto epilogue) {
                 kernels.depthwise_convolution(context, c, epilogue);
               });
}

std::vector<float> transform_filter(const float* filter, Index pairs, int tile) {
  const int side = tile + 2;
  std::vector<float> result(side * side * pairs);
  for (int point = 0; point < side * side; ++point) {
    double factors[9];
    for (int tap = 0; tap < 9; ++tap) {
      factors[tap] =
          winograd_g(tile, point / side, tap / 3) * winograd_g(tile, point % side, tap % 3);
    }
    for (Index pair = 0; pair < pairs; ++pair) {
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) sum += factors[tap] * filter[tap * pairs + pair];
      result[point * pairs + pair] = static_cast<float>(sum);
    }
  }
  return result;
}

void check_winograd(WinogradConvolution c) {
  CAPTURE(c.batch, c.input_channels, c.output_channels, c.width.input, c.width.padding, c.tile);
  const Index pairs = c.input_channels * c.output_channels;
  const Floats input(c.batch * c.height.input * c.width.input * c.input_channels);
  const Floats filter(9 * pairs);
  const Floats weight(packed(transform_filter(filter.data(), pairs, c.tile).data(),
                             (c.tile + 2) * (c.tile + 2), c.input_channels, c.output_channels));
  c.input = input.data();
  c.weight = weight.data();
  const Convolution direct{c.batch, 1, c.input_channels, c.output_channels, {}, c.height, c.width};
  // The larger tile's transforms magnify rounding errors a few times.
  const double tolerance = sum_tolerance(9 * c.input_channels) * (c.tile == 4 ? 3 : 1);
  check_matrix(convolve(direct, input.data(), filter.data()), c.output_channels, tolerance,
               [&](auto& kernels, auto& context, auto epilogue) {
                 kernels.winograd_convolution(context, c, epilogue);
               });
}

TEST_CASE("gemm is right for every shape of register tile") {
  for (Index m = 0; m <= 17; ++m) {
    for (const Index n : {0, 1, 16, 24, 25, 30, 48, 64, 77, 130})
      check_gemm(m, n, 9, Layout::kPacked);
  }
}

TEST_CASE("gemm is right across blocks, passes and layouts") {
  for (const Layout layout :
       {Layout::kPacked, Layout::kRows, Layout::kColumns, Layout::kScattered}) {
    for (const auto [m, n, k] : {std::array{3, 5, 0},
                                 {1, 1, 1},
                                 {1, 1000, 300},
                                 {7, 33, 37},
                                 {530, 17, 20},
                                 {331, 210, 40},
                                 {3000, 40, 24},
                                 {20, 230, 1100},
                                 {9, 20, 4200}}) {
      check_gemm(m, n, k, layout);
    }
    check_gemm(9, 9, 32, layout, 8, 3);
    check_gemm(40, 50, 60, layout, 2, 3);
    check_gemm(4, 4, 4, layout, 0, 3);
  }
}

TEST_CASE("convolution is right for strides, padding, dilation and groups") {
  check_convolution({1, 1, 3, 64, {}, window(30, 7, 2, 3), window(37, 7, 2, 3)});
  check_convolution({2, 1, 3, 20, {}, window(16, 4, 4), window(16, 4, 4)});
  check_convolution({1, 1, 1, 64, {}, window(49, 10, 2, 5), window(10, 4, 2, 1)});
  check_convolution({2, 1, 40, 50, {}, window(13, 3, 1, 1), window(11, 3, 1, 1)});
  check_convolution({1, 1, 33, 200, {}, window(9, 3, 2, 2, 2), window(9, 3, 2, 2, 2)});
  check_convolution({2, 3, 12, 51, {}, window(8, 3, 1, 1), window(8, 2, 1, 3)});
  check_convolution({1, 4, 8, 4, {}, window(5, 1), window(5, 1)});
  check_convolution({2, 1, 24, 72, {}, window(20, 1), window(20, 1)});
  check_convolution({1, 1, 64, 32, {}, window(9, 1, 2), window(9, 1, 2)});
  check_convolution({1, 1, 1100, 18, {}, {}, window(20, 3, 2, 1)});
  check_convolution({1, 1, 2, 5, {}, {}, window(700, 400, 3, 100)});
  check_convolution({2, 2, 6, 10, window(5, 3, 1, 1), window(6, 3, 2, 1), window(7, 3, 1, 1)});
  check_convolution({1, 1, 5, 7, window(5, 5, 1, 2), window(6, 7, 1, 3), window(2, 7, 1, 3)});
}

TEST_CASE("convolution takes sizes of zero and one") {
  const Window three = window(4, 3, 1, 1);
  check_convolution({0, 1, 4, 4, {}, three, three});
  check_convolution({1, 1, 0, 4, {}, three, three});
  check_convolution({1, 1, 4, 0, {}, three, three});
  check_convolution({1, 1, 4, 4, {}, three, window(0, 1, 1, 1)});
  check_convolution({1, 1, 1, 1, {}, window(1, 3, 1, 1), window(1, 3, 1, 1)});
}

TEST_CASE("depthwise convolution is right for every window") {
  for (const Index kernel : {1, 2, 3, 5, 7}) {
    for (const Index stride : {1, 2, 3}) {
      for (const Index side : {1, 5, 7, 14, 23}) {
        const Window same = window(side, kernel, stride, kernel / 2);
        check_depthwise({2, side == 7 ? 48 : 21, same, same});
      }
    }
  }
  check_depthwise({1, 600, window(9, 3, 1, 1), window(40, 3, 1, 1)});
  check_depthwise({1, 16, window(60, 3, 1, 1), window(60, 3, 1, 1)});
  check_depthwise({1, 84, window(128, 3, 2, 1), window(128, 3, 2, 1)});  // Is prefetched.
  check_depthwise({1, 1, window(9, 3), window(9, 3)});
  check_depthwise({1, 20, window(9, 3, 1, 2, 2), window(9, 3, 1, 2, 2)});
  check_depthwise({1, 20, window(9, 3, 2, 5), window(9, 5, 1, 12)});
  check_depthwise({3, 35, {}, window(900, 31, 1, 15)});
  check_depthwise({3, 35, {}, window(900, 3, 1, 2)});
  check_depthwise({0, 8, window(4, 3), window(4, 3)});
  check_depthwise({1, 0, window(4, 3), window(4, 3)});
}

TEST_CASE("depthwise convolution is right for groups of a few channels") {
  for (const auto [inputs, outputs] : {std::array{2, 2}, {4, 4}, {8, 8}, {1, 2}, {1, 8}, {2, 4}}) {
    for (const Window& side :
         {window(9, 3, 1, 1), window(14, 3, 2, 1), window(6, 5, 1, 4, 2), window(1, 1)}) {
      for (const Index groups : {3, 37})
        check_depthwise({2, groups * outputs, side, side, nullptr, nullptr, inputs, outputs});
    }
  }
}

TEST_CASE("Winograd convolution agrees with the direct one") {
  for (const Index tile : {2, 4}) {
    for (const Index padding : {0, 1, 2}) {
      check_winograd({2, 19, 21, window(9, 3, 1, padding), window(14, 3, 1, padding), tile});
    }
    const Window seven = window(7, 3, 1, 1);
    check_winograd({1, 32, 64, window(30, 3, 1, 1), window(45, 3, 1, 1), tile});
    check_winograd({1, 300, 130, seven, seven, tile});
    check_winograd({1, kMaxWinogradChannels, 3, window(5, 3), seven, tile});
    check_winograd({1, 1, 1, window(1, 3, 1, 1), window(1, 3, 1, 1), tile});
    check_winograd({0, 16, 16, seven, seven, tile});
    check_winograd({1, 0, 16, seven, seven, tile});
    check_winograd({1, 16, 0, seven, seven, tile});
  }
}

TEST_CASE("Winograd is chosen where it saves more than its larger weights cost") {
  CHECK(winograd_tile(64, 64, 56, 56, 1) == 4);
  CHECK(winograd_tile(512, 512, 7, 7, 1) == 2);
  CHECK(winograd_tile(512, 512, 2, 2, 1) == 0);
  CHECK(winograd_tile(3, 64, 224, 224, 1) == 0);
  CHECK(winograd_tile(64, 64, 0, 0, 1) == 0);
  CHECK(winograd_tile(kMaxWinogradChannels + 1, 64, 56, 56, 1) == 0);
}

}  // namespace
}  // namespace ingot::testing
