// What the tests of the kernels with narrow weights share.
#ifndef INGOT_TESTS_RUNTIME_SUPPORT_NARROW_RIG_H
#define INGOT_TESTS_RUNTIME_SUPPORT_NARROW_RIG_H

#include <ingot/cpu/narrow_arguments.h>
#include <ingot/scalar.h>
#include <ingot/thread_pool.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <vector>

#include "kernel_rig.h"

namespace ingot::testing {

struct Outcome {
  std::vector<float> values;
  const char* fault = nullptr;

  /// By bits.
  bool operator==(const Outcome& other) const {
    return std::ranges::equal(values, other.values, {}, bit_cast<int, float>, bit_cast<int, float>);
  }
};

template <typename Arguments>
Outcome run(void (*kernel)(Context&, const Arguments&, Epilogue), const Arguments& arguments,
            Index rows, Index columns, int threads = 1) {
  constexpr Index kScratchFloats = kScratchBytesPerThread / sizeof(float);
  static ThreadPool pools[] = {ThreadPool(1), ThreadPool(2), ThreadPool(3)};
  static const Floats kScratch(3 * kScratchFloats);
  float* scratch = kScratch.data() + (3 - threads) * kScratchFloats;
  std::fill_n(scratch, threads * kScratchFloats, NAN);
  Context context(&pools[threads - 1], reinterpret_cast<std::byte*>(scratch));
  std::vector<float> values(rows * columns);
  std::vector<int> visits(rows * columns);
  kernel(context, arguments, [&](const Block& block) {
    for (Index row = block.row_begin; row < block.row_end; ++row) {
      for (Index column = block.column_begin; column < block.column_end; ++column) {
        values.at(row * columns + column) = block.row(row)[column - block.column_begin];
        ++visits[row * columns + column];
      }
    }
  });
  REQUIRE(std::ranges::count(visits, 1) == rows * columns);
  return {values, context.fault()};
}

/// `a` is [m][k] and `b` is [n][k].
inline std::vector<double> product(const float* a, const float* b, Index m, Index n, Index k) {
  std::vector<double> result(m * n);
  for (Index i = 0; i < m * n; ++i) {
    for (Index p = 0; p < k; ++p) result[i] += double{a[i / n * k + p]} * b[i % n * k + p];
  }
  return result;
}

/// NaN if an error is.
inline double largest_error(const std::vector<float>& actual, const std::vector<double>& expected) {
  double largest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]);
    if (std::isnan(error) || error > largest) largest = error;
  }
  return largest;
}

template <typename Expected>
double relative_error(const std::vector<float>& actual, const std::vector<Expected>& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

inline Window window(Index input, Index kernel, Index stride = 1, Index padding = 0,
                     Index dilation = 1) {
  const Index output = floor_div(input + 2 * padding - dilation * (kernel - 1) - 1, stride) + 1;
  return {input, output, kernel, stride, padding, dilation};
}

/// [group][output pixel][tap][input channel].
inline std::vector<float> unfolded(const NarrowConvolution& c, Index m, Index k) {
  const Index channels = c.input_channels / c.groups;
  std::vector<float> patches(c.groups * m * k);
  for (Index i = 0; i < std::ssize(patches); ++i) {
    Index pixel = i / k % m;
    Index tap = i % k / channels;
    Index source = i / k / m * channels + i % channels;
    Index stride = c.input_channels;
    bool inside = true;
    for (const Window& axis : {c.width, c.height, c.depth}) {
      const Index position =
          pixel % axis.output * axis.stride - axis.padding + tap % axis.kernel * axis.dilation;
      inside = inside && position >= 0 && position < axis.input;
      source += position * stride;
      stride *= axis.input;
      pixel /= axis.output;
      tap /= axis.kernel;
    }
    if (inside) patches[i] = c.input[source + pixel * stride];
  }
  return patches;
}

}  // namespace ingot::testing

#endif
