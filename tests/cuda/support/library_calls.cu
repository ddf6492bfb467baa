// Products and convolutions against plain loops, at awkward sizes, strides and alignments.
#include <ingot/cuda/convolution.h>
#include <ingot/cuda/gemm.h>

#include <thread>

#include "kernel_rig.h"

namespace {

using ingot::BFloat16;
using ingot::Half;
using ingot::Window;

enum class Addend { kNone, kApart, kInPlace, kOneRow };

struct Product {
  Index m = 5, n = 7, k = 9;
  bool transposes_a = false, transposes_b = false;
  Index padding = 0;  ///< Between rows.
  Index skew = 0;
  bool has_bias = false;
  Addend addend = Addend::kNone;
  Index outer = 1, inner = 1;
  /// In matrices: the outer and inner strides of a, then those of b.
  Index batch_strides[4] = {};
};

/// Gives the extent of a matrix. The stride along a size of 1 gets a value that cannot be right.
Index lay_out(Index rows, Index columns, bool is_transposed, Index padding, Index& row_stride,
              Index& column_stride) {
  row_stride = rows == 1 ? 0 : is_transposed ? 1 : columns + padding;
  column_stride = columns == 1 ? 0 : is_transposed ? rows + padding : 1;
  return rows * columns == 0 ? 0 : (rows - 1) * row_stride + (columns - 1) * column_stride + 1;
}

template <typename T, typename Output = T>
void check_product(const Product& p) {
  ingot::cuda::Gemm<T, Output> g = {p.m, p.n, p.k, p.outer, p.inner};
  const Index a_size =
      lay_out(p.m, p.k, p.transposes_a, p.padding, g.a_row_stride, g.a_column_stride);
  const Index b_size =
      lay_out(p.k, p.n, p.transposes_b, p.padding, g.b_row_stride, g.b_column_stride);
  g.a_outer_stride = p.batch_strides[0] * a_size;
  g.a_inner_stride = p.batch_strides[1] * a_size;
  g.b_outer_stride = p.batch_strides[2] * b_size;
  g.b_inner_stride = p.batch_strides[3] * b_size;
  g.result_row_stride = p.n + p.padding;
  g.addend_row_stride = p.addend == Addend::kInPlace  ? g.result_row_stride
                        : p.addend == Addend::kOneRow ? 0
                                                      : p.n + 3;
  const Index last_outer = ingot::max(p.outer - 1, 0), last_inner = ingot::max(p.inner - 1, 0);
  const auto a =
      random_values<T>(last_outer * g.a_outer_stride + last_inner * g.a_inner_stride + a_size);
  const auto b =
      random_values<T>(last_outer * g.b_outer_stride + last_inner * g.b_inner_stride + b_size);
  const auto bias = random_values<Output>(p.n), apart = random_values<Output>(p.m * (p.n + 3));
  const auto before = random_values<Output>(p.outer * p.inner * p.m * g.result_row_stride);
  const auto& addend = p.addend == Addend::kInPlace ? before : apart;

  std::vector<double> expected = widen(before);  // The padding must stay as it is.
  for (Index row = 0; row < p.outer * p.inner * p.m; ++row) {
    const Index i = row % p.m, inner = row / p.m % p.inner, outer = row / p.m / p.inner;
    const Index a_first = outer * g.a_outer_stride + inner * g.a_inner_stride + i * g.a_row_stride;
    const Index b_first = outer * g.b_outer_stride + inner * g.b_inner_stride;
    for (Index j = 0; j < p.n; ++j) {
      double sum = p.has_bias ? widen(bias[j]) : 0;
      if (p.addend != Addend::kNone) sum += widen(addend[i * g.addend_row_stride + j]);
      for (Index q = 0; q < p.k; ++q) {
        sum += widen(a[a_first + q * g.a_column_stride]) *
               widen(b[b_first + q * g.b_row_stride + j * g.b_column_stride]);
      }
      expected[row * g.result_row_stride + j] = sum;
    }
  }

  const DeviceArray device_a(a, p.skew), device_b(b, p.skew);
  const DeviceArray device_bias(bias, p.skew), device_apart(apart, p.skew), result(before, p.skew);
  g.a = device_a.data();
  g.b = device_b.data();
  g.result = result.data();
  if (p.has_bias) g.bias = device_bias.data();
  if (p.addend != Addend::kNone) {
    g.addend = p.addend == Addend::kInPlace ? g.result : device_apart.data();
  }
  run_step([&](ingot::cuda::Frame& call) { ingot::cuda::gemm(call, g); });
  require_close(result.values(), expected);
}

void gemm_layouts() {
  for (const Index m : {0, 1, 5}) {
    for (const Index n : {0, 1, 7}) {
      for (const Index k : {0, 1, 9}) {
        for (int form = 0; form < 8; ++form) {
          check_product<float>({m, n, k, (form & 1) != 0, (form & 2) != 0, form & 4});
        }
      }
    }
  }
}

template <typename T, typename Output = T>
void check_epilogues() {
  for (const Addend addend : {Addend::kNone, Addend::kApart, Addend::kInPlace, Addend::kOneRow}) {
    // The aligned form comes first, so that a plan cached for it would be wrong for the next.
    for (const Index skew : {0, 1}) {
      for (const bool has_bias : {false, true}) {
        check_product<T, Output>({5, 7, 9, false, true, 1, skew, has_bias, addend});
        check_product<T, Output>({5, 7, 0, false, true, 1, skew, has_bias, addend});
      }
    }
  }
}

void gemm_epilogues() {
  check_epilogues<float>();
  check_epilogues<double>();
  check_epilogues<Half>();
  check_epilogues<BFloat16>();
  check_epilogues<Half, float>();
  check_epilogues<BFloat16, float>();
}

void gemm_batches() {
  const auto check = [](Product p, Index outer, Index inner, std::initializer_list<Index> strides) {
    p.outer = outer;
    p.inner = inner;
    std::memcpy(p.batch_strides, strides.begin(), sizeof p.batch_strides);
    check_product<float>(p);
  };
  for (const Product& p : {Product{3, 5, 7, false, true, 1}, Product{1, 1, 3}}) {
    check(p, 2, 3, {3, 1, 3, 1});  // One level after all.
    check(p, 2, 3, {1, 2, 1, 0});  // The outer level is a loop.
    check(p, 4, 2, {0, 1, 2, 1});  // The inner one is.
    check(p, 3, 1, {1, 0, 0, 0});
    check(p, 0, 2, {2, 1, 2, 1});
    check(p, 2, 0, {2, 1, 2, 1});
  }
  check({1, 1, 1}, 2, 32800, {32800, 1, 0, 0});  // More than one launch takes.
}

Window window(Index input, Index kernel, Index stride = 1, Index padding = 0, Index dilation = 1) {
  const Index output = (input + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1;
  return {input, output, kernel, stride, padding, dilation};
}

/// Calls `visit(output, tap, input)` for each tap of each window that is not in the padding.
template <typename Visit>
void for_each_tap(const Window& axis, const Visit& visit) {
  for (Index output = 0; output < axis.output; ++output) {
    for (Index tap = 0; tap < axis.kernel; ++tap) {
      const Index input = output * axis.stride - axis.padding + tap * axis.dilation;
      if (input >= 0 && input < axis.input) visit(output, tap, input);
    }
  }
}

template <typename T>
void check_convolution(const ingot::cuda::ConvolutionShape& s, Index skew = 0) {
  const Index inputs = s.input_channels / s.groups, outputs = s.output_channels / s.groups;
  const Index taps = s.depth.kernel * s.height.kernel * s.width.kernel;
  const auto input = random_values<T>(s.batch * s.input_elements_per_image());
  const auto weight = random_values<T>(s.output_channels * taps * inputs);
  std::vector<double> expected(s.batch * s.output_elements_per_image());
  const auto add_tap = [&](Index to, Index tap, Index from) {
    for (Index image = 0; image < s.batch; ++image) {
      const T* pixel =
          input.data() + image * s.input_elements_per_image() + from * s.input_channels;
      for (Index o = 0; o < s.output_channels; ++o) {
        for (Index i = 0; i < inputs; ++i) {
          expected[image * s.output_elements_per_image() + to * s.output_channels + o] +=
              widen(pixel[o / outputs * inputs + i]) * widen(weight[(o * taps + tap) * inputs + i]);
        }
      }
    }
  };
  for_each_tap(s.depth, [&](Index z, Index z_tap, Index d) {
    for_each_tap(s.height, [&](Index y, Index y_tap, Index h) {
      for_each_tap(s.width, [&](Index x, Index x_tap, Index w) {
        add_tap((z * s.height.output + y) * s.width.output + x,
                (z_tap * s.height.kernel + y_tap) * s.width.kernel + x_tap,
                (d * s.height.input + h) * s.width.input + w);
      });
    });
  });

  const DeviceArray device_input(input, skew), device_weight(weight, skew);
  const DeviceArray result(random_values<T>(static_cast<Index>(expected.size())), skew);
  const ingot::cuda::Convolution<T> c = {s, device_input.data(), device_weight.data(),
                                         result.data()};
  run_step([&](ingot::cuda::Frame& call) { ingot::cuda::convolution(call, c); });
  require_close(result.values(), expected);
}

void convolutions() {
  const ingot::cuda::ConvolutionShape shapes[] = {
      {2, 1, 3, 5, {}, {}, window(11, 4, 2, 3)},
      {2, 2, 4, 6, {}, window(7, 3, 2, 1), window(6, 2, 1, 0, 3)},
      {1, 3, 3, 6, window(4, 2, 2, 1), window(3, 3, 1, 1), window(5, 1, 3)},
      {1, 1, 1, 1, window(1, 3, 1, 1), window(2, 1, 1, 2), window(1, 1)},
      {1, 1, 2, 2, {}, {}, {9, 2, 3}},     // Fewer outputs than fit.
      {2, 1, 0, 3, {}, {}, window(4, 3)},  // Sums of nothing.
      {1, 1, 2, 3, {}, {}, window(0, 1, 1, 1)},
      {0, 1, 2, 3, {}, {}, window(4, 3)},
      {1, 1, 2, 0, {}, {}, window(4, 3)}};
  for (const auto& shape : shapes) {
    check_convolution<float>(shape);
    check_convolution<float>(shape, 1);
    check_convolution<double>(shape);
    check_convolution<Half>(shape);
    check_convolution<BFloat16>(shape);
  }
}

/// As for a device other than the thread's, on a thread that has never used one.
void borrowed_context() {
  std::thread([] {
    const DeviceArray<float>* kept = nullptr;
    REQUIRE_OK(ingot::cuda::in_context_of(0, [&] {
      kept = new DeviceArray(std::vector<float>{1, 2});
      return ingot::Error();
    }));
    REQUIRE(kept->values() == std::vector<float>{1, 2});
    delete kept;
  }).join();
}

}  // namespace

int main(int, char** arguments) {
  return run_test(arguments[1], {{"gemm_layouts", gemm_layouts},
                                 {"gemm_epilogues", gemm_epilogues},
                                 {"gemm_batches", gemm_batches},
                                 {"convolutions", convolutions},
                                 {"borrowed_context", borrowed_context}});
}
