// The kernels with narrow weights, against plain loops over the weights that they stand for.
#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
constexpr testing::NarrowKernels kNarrowKernels[] = {
    {gemm_bf16, convolution_bf16, lookup_bf16},
    {gemm_fp16_weights, convolution_fp16_weights, lookup_fp16},
    {gemm_int8, convolution_int8, lookup_int8},
    {gemm_int4, nullptr, lookup_int4}};
}
#else
#include <ingot/cpu/dot_products.h>
#include <ingot/cpu/narrow_arguments.h>
#include <ingot/narrow_weights.h>
#include <ingot/scalar.h>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstring>
#include <numeric>

#include "narrow_rig.h"

namespace ingot::testing {
struct NarrowKernels {
  void (*gemm)(Context&, const NarrowGemm&, Epilogue);
  void (*convolution)(Context&, const NarrowConvolution&, Epilogue);
  void (*lookup)(Context&, const NarrowLookup&, Epilogue);
};
}  // namespace ingot::testing

#define INGOT_TARGET_SOURCE "narrow_kernels_test.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::testing {
namespace {

enum Mode { kBf16, kFp16Weights, kInt8, kInt4 };
constexpr Mode kModes[] = {kBf16, kFp16Weights, kInt8, kInt4};
constexpr NarrowType kTypes[] = {NarrowType::kBFloat16, NarrowType::kFloat16, NarrowType::kInt8,
                                 NarrowType::kInt4};

/// Matrices that are given as dense [matrix][n][k].
struct Encoded {
  Floats memory;
  std::vector<float> decoded;

  Encoded(NarrowType type, const float* columns, Index k, Index n, Index matrices = 1)
      : memory(matrices * narrow_bytes(type, k, n) / 4), decoded(matrices * k * n) {
    for (Index i = 0; i < matrices; ++i) {
      float* matrix = memory.data() + i * narrow_bytes(type, k, n) / 4;
      encode_narrow(type, {columns + i * k * n, k, n, 1, k}, matrix);
      decode_narrow(type, matrix, k, n, decoded.data() + i * k * n);
    }
  }
};

/// Calls `check` on each instruction set, with and without its dot products.
template <typename Check>
void for_each_path(Mode mode, const Check& check) {
  for (const Isa isa : runnable_isas()) {
    for (const bool dot_products : {false, true}) {
      allow_dot_products(dot_products);
      const bool differs = mode == kBf16 ? uses_bf16_dot_products(isa)
                                         : mode >= kInt8 && uses_int8_dot_products(isa);
      CAPTURE(mode, isa_name(isa), dot_products);
      if (!dot_products || differs) check(INGOT_FOR_ISA(isa, kNarrowKernels)[mode]);
    }
  }
}

NarrowGemm dense_gemm(const float* a, const void* b, Index m, Index n, Index k) {
  return {.m = m, .n = n, .k = k, .a = a, .a_row_stride = k, .b = b};
}

double float_tolerance(Index k) { return 1e-7 * static_cast<double>(k + 8); }

/// Six deviations of a sum of weights in [-1, 1] times errors within half a step of 2.2 / 127.
double quantized_tolerance(Index k) { return 6 * 0.58 * 0.005 * std::sqrt(k); }

void check_gemm(Mode mode, Index m, Index n, Index k) {
  CAPTURE(m, n, k);
  const Floats a(m * k);
  const Encoded b(kTypes[mode], Floats(n * k).data(), k, n);
  std::vector<float> seen = a.copy();
  if (mode == kBf16) {
    for (float& value : seen) value = static_cast<float>(BFloat16(value));
  }
  const std::vector<double> expected = product(seen.data(), b.decoded.data(), m, n, k);
  NarrowGemm gemm = dense_gemm(a.data(), b.memory.data(), m, n, k);
  gemm.destination = {a.data(), 0};
  for_each_path(mode, [&](const NarrowKernels& kernels) {
    const Outcome all = run(kernels.gemm, gemm, m, n);
    REQUIRE(largest_error(all.values, expected) <=
            (mode >= kInt8 ? quantized_tolerance(k) : float_tolerance(k)));
    if (m * n * k < 100'000) return;
    for (const int threads : {2, 3}) REQUIRE(run(kernels.gemm, gemm, m, n, threads) == all);
    const NarrowGemm last = dense_gemm(a.data() + (m - 1) * k, gemm.b, 1, n, k);
    REQUIRE(run(kernels.gemm, last, 1, n) == Outcome{{all.values.end() - n, all.values.end()}});
  });
}

void check_convolution(NarrowConvolution c) {
  CAPTURE(c.batch, c.groups, c.input_channels, c.output_channels, c.width.input, c.width.kernel);
  const Index m = c.batch * c.depth.output * c.height.output * c.width.output;
  const Index n = c.output_channels / c.groups;
  const Index k = c.depth.kernel * c.height.kernel * c.width.kernel * c.input_channels / c.groups;
  const Floats input(c.batch * c.depth.input * c.height.input * c.width.input * c.input_channels);
  c.input = input.data();
  const std::vector<float> patches = unfolded(c, m, k);
  for (const Mode mode : {kBf16, kFp16Weights, kInt8}) {
    const Encoded weight(kTypes[mode], Floats(c.groups * n * k).data(), k, n, c.groups);
    c.weight = weight.memory.data();
    NarrowGemm gemm = dense_gemm(patches.data(), c.weight, m, n, k);
    gemm.outer_batches = c.groups;
    gemm.a_outer_stride = m * k;
    gemm.b_outer_stride = 1;
    for_each_path(mode, [&](const NarrowKernels& kernels) {
      const Outcome stacked = run(kernels.gemm, gemm, c.groups * m, n);
      Outcome expected = stacked;
      for (Index i = 0; i < c.groups * m * n; ++i) {
        expected.values[(i / n % m * c.groups + i / n / m) * n + i % n] = stacked.values[i];
      }
      REQUIRE(run(kernels.convolution, c, m, c.output_channels, 2) == expected);
    });
  }
}

TEST_CASE("narrow encodings stay close to their matrix") {
  constexpr Index kDepth = 200;
  constexpr Index kColumns = 37;
  const Floats matrix(kDepth * kColumns);
  matrix[3] = 1e-6F;  // Subnormal as a float16.
  const auto decoded = [&](NarrowType type) {
    return Encoded(type, matrix.data(), kDepth, kColumns).decoded;
  };
  const auto rounded = [&](auto zero) {
    std::vector<float> values = matrix.copy();
    for (float& value : values) value = static_cast<float>(decltype(zero)(value));
    return values;
  };
  CHECK(decoded(NarrowType::kBFloat16) == rounded(BFloat16()));
  CHECK(decoded(NarrowType::kFloat16) == rounded(Half()));
  // The bound on their norms leaves these weights a deviation of 34 levels, and 1 / sqrt(12) is
  // lost.
  CHECK(relative_error(decoded(NarrowType::kInt8), matrix.copy()) < 0.009);
  CHECK(relative_error(decoded(NarrowType::kInt4), matrix.copy()) < 0.062);
  CHECK(narrow_bytes(NarrowType::kInt4, 640, 16) == 64 + 640 * 16 * 5 / 8);
}

TEST_CASE("narrow gemm is right for every shape of register tile") {
  for (const Mode mode : kModes) {
    for (const Index m : {0, 1, 2, 3, 4, 5, 6, 7, 13}) {
      for (const Index n : {0, 1, 112}) check_gemm(mode, m, n, 9);
    }
  }
}

TEST_CASE("narrow gemm gives a row the same bits across blocks, passes, threads and batches") {
  for (const Mode mode : kModes) {
    for (const auto [m, n, k] : {std::array{3, 5, 0},
                                 {1, 1, 1},
                                 {1, 1700, 320},
                                 {3, 300, 1601},
                                 {7, 33, 37},
                                 {530, 17, 200},
                                 {200, 330, 450},
                                 {33, 200, 11300}}) {
      check_gemm(mode, m, n, k);
    }
  }
}

TEST_CASE("narrow gemm follows the strides of both batches") {
  const Floats a(2 * 100);
  const Encoded b(NarrowType::kFloat16, Floats(3 * 20 * 9).data(), 9, 20, 3);
  NarrowGemm gemm{4, 20, 9, 2, 3, a.data(), 11, 100, 0, b.memory.data(), 0, 1};
  std::vector<double> expected;
  for (Index row = 0; row < 2 * 3 * 4; ++row) {
    const float* left = a.data() + row / 12 * 100 + row % 4 * 11;
    const std::vector<double> sums = product(left, &b.decoded[row / 4 % 3 * 20 * 9], 1, 20, 9);
    expected.insert(expected.end(), sums.begin(), sums.end());
  }
  for_each_path(kFp16Weights, [&](const NarrowKernels& kernels) {
    CHECK(largest_error(run(kernels.gemm, gemm, 24, 20).values, expected) <= float_tolerance(9));
  });
}

TEST_CASE("no sum saturates where the largest inputs meet the largest weights") {
  constexpr Index kDepth = 768;
  constexpr Index kSide = 20;
  // A lone element rotates to 64 of one magnitude. Every other row meets itself.
  const Floats values(kSide * kDepth);
  for (Index p = 0; p < 4 * kDepth; ++p)
    values[p] = p % 64 != p / kDepth / 2 ? 0.0F : p / kDepth % 2 == 0 ? 1.0F : -1.0F;
  for (const Mode mode : {kInt8, kInt4}) {
    const Encoded b(kTypes[mode], values.data(), kDepth, kSide);
    for_each_path(mode, [&](const NarrowKernels& kernels) {
      for (const Index m : {Index{1}, kSide}) {
        const NarrowGemm gemm = dense_gemm(values.data(), b.memory.data(), m, kSide, kDepth);
        CHECK(relative_error(run(kernels.gemm, gemm, m, kSide).values,
                             product(values.data(), b.decoded.data(), m, kSide, kDepth)) < 0.01);
      }
    });
  }
}

TEST_CASE("weights that promise no norm give the same results") {
  constexpr Index kDepth = 128;
  // As earlier releases wrote them: a positive scale, and here every byte at its largest.
  const Floats memory(narrow_bytes(NarrowType::kInt8, kDepth, kPanelWidth) / 4);
  std::fill_n(memory.data(), kPanelWidth, 0.01F);
  std::memset(memory.data() + kPanelWidth, 255, kDepth * kPanelWidth);
  std::vector<float> columns(kDepth * kPanelWidth);
  decode_narrow(NarrowType::kInt8, memory.data(), kDepth, kPanelWidth, columns.data());
  for_each_path(kInt8, [&](const NarrowKernels& kernels) {
    const NarrowGemm gemm = dense_gemm(columns.data(), memory.data(), 7, kPanelWidth, kDepth);
    CHECK(relative_error(run(kernels.gemm, gemm, 7, kPanelWidth).values,
                         product(columns.data(), columns.data(), 7, kPanelWidth, kDepth)) < 0.01);
  });
}

TEST_CASE("feedback makes the errors of 4-bit weights cancel") {
  constexpr Index kDepth = 128;
  const Floats matrix(kPanelWidth * kDepth);
  // Each error is taken from the next weight, so a column's rotated weights keep their sum.
  std::vector<float> feedback(kDepth * kDepth);
  for (Index p = 1; p < kDepth; ++p) feedback[p * kDepth + p - 1] = -1;
  const auto drift = [&](const float* given) {
    const Floats memory(narrow_bytes(NarrowType::kInt4, kDepth, kPanelWidth) / 4);
    encode_narrow(NarrowType::kInt4, {matrix.data(), kDepth, kPanelWidth, 1, kDepth}, memory.data(),
                  given);
    std::vector<float> errors(kPanelWidth * kDepth);
    decode_narrow(NarrowType::kInt4, memory.data(), kDepth, kPanelWidth, errors.data());
    for (Index i = 0; i < std::ssize(errors); ++i) errors[i] -= matrix[i];
    rotate_depths(errors.data(), std::ssize(errors));
    double total = 0;
    for (auto column = errors.begin(); column != errors.end(); column += kDepth)
      total += std::abs(std::accumulate(column, column + kDepth, 0.0));
    return total;
  };
  CHECK(drift(feedback.data()) < drift(nullptr) / 4);
}

TEST_CASE("narrow filters are transformed for Winograd's algorithm as they are read") {
  for (const auto [batch, channels, n, side] :
       {std::array{1, 64, 40, 30}, {2, 192, 70, 13}, {1, 320, 16, 8}}) {
    NarrowConvolution c{batch, 1, channels, n, {}, window(side, 3, 1, 1), window(side + 3, 3)};
    const Index m = batch * c.height.output * c.width.output, k = 9 * channels;
    const Floats input(batch * c.height.input * c.width.input * channels);
    c.input = input.data();
    c.keeps_input = c.allows_winograd = true;
    for (const Mode mode : {kBf16, kFp16Weights, kInt8}) {
      const Encoded weight(kTypes[mode], Floats(n * k).data(), k, n);
      c.weight = weight.memory.data();
      input[channels] = mode == kInt8 ? 1 : 1e4F;  // Its tile is computed directly.
      const std::vector<double> expected =
          product(unfolded(c, m, k).data(), weight.decoded.data(), m, n, k);
      for_each_path(mode, [&](const NarrowKernels& kernels) {
        const Outcome result = run(kernels.convolution, c, m, n);
        CHECK(largest_error(result.values, expected) <
              (mode == kInt8 ? quantized_tolerance(k) : 0.05));
        CHECK(relative_error(result.values, expected) < (mode == kInt8 ? 0.015 : 1e-5));
        if (mode == kInt8) CHECK(run(kernels.convolution, c, m, n, 3) == result);
      });
    }
  }
}

TEST_CASE("an outlier costs the rest of its row little") {
  constexpr Index kDepth = 576;
  const Floats a(kDepth);
  const Floats weights(64 * kDepth);
  a[100] = 100;
  for (Index j = 0; j < 64; ++j) weights[j * kDepth + 100] = 0;
  const Encoded b(NarrowType::kInt8, weights.data(), kDepth, 64);
  const std::vector<double> expected = product(a.data(), b.decoded.data(), 1, 64, kDepth);
  for_each_path(kInt8, [&](const NarrowKernels& kernels) {
    const Outcome result =
        run(kernels.gemm, dense_gemm(a.data(), b.memory.data(), 1, 64, kDepth), 1, 64);
    // Steps of 100 / 127 would make it 0.39.
    CHECK(relative_error(result.values, expected) < 0.07);
  });
}

TEST_CASE("NaN and infinity spoil their own row or column, and zeros give zeros") {
  constexpr Index kSide = 6;
  constexpr Index kDepth = 900;
  const Floats a(kSide * kDepth);
  const Floats weights(kSide * kDepth);
  for (const Floats* matrix : {&a, &weights}) {
    (*matrix)[5] = NAN;
    (*matrix)[2 * kDepth - 1] = -INFINITY;
    std::fill_n(matrix->data() + 2 * kDepth, kDepth, 0.0F);
    std::fill_n(matrix->data() + 3 * kDepth, kDepth, 1e-42F);
  }
  for (const Mode mode : kModes) {
    const Encoded b(kTypes[mode], weights.data(), kDepth, kSide);
    const NarrowGemm gemm = dense_gemm(a.data(), b.memory.data(), kSide, kSide, kDepth);
    for_each_path(mode, [&](const NarrowKernels& kernels) {
      const std::vector<float> result = run(kernels.gemm, gemm, kSide, kSide).values;
      for (Index i = 0; i < kSide * kSide; ++i) {
        const Index first = min(i / kSide, i % kSide);
        CAPTURE(i, result[i]);
        REQUIRE(std::isfinite(result[i]) == (first >= 2));
        if (first == 2) REQUIRE(result[i] == 0);
        if (first == 3) REQUIRE(std::abs(result[i]) < 1e-30F);
      }
    });
  }
}

TEST_CASE("narrow convolution is the product of its unfolded input") {
  check_convolution({1, 1, 3, 64, {}, window(20, 7, 2, 3), window(17, 7, 2, 3)});
  check_convolution({2, 1, 3, 20, {}, window(16, 4, 4), window(16, 4, 4)});
  check_convolution({2, 1, 100, 50, {}, window(13, 3, 1, 1), window(11, 3, 1, 1)});
  check_convolution({1, 1, 33, 20, {}, window(9, 3, 2, 2, 2), window(9, 3, 2, 2, 2)});
  check_convolution({2, 3, 12, 51, {}, window(8, 3, 1, 1), window(8, 2, 1, 3)});
  check_convolution({2, 1, 64, 32, {}, window(9, 1, 2), window(9, 1, 2, 2)});
  check_convolution({1, 1, 1, 5, {}, {}, window(1700, 900, 50, 100, 2)});
  check_convolution({2, 2, 6, 8, window(5, 3, 1, 1), window(4, 2, 2, 1), window(6, 3, 1, 1, 2)});
  check_convolution({1, 1, 4, 8, {}, window(2, 5, 1, 2), window(1, 3, 1, 1)});
  check_convolution({1, 1, 0, 8, {}, window(4, 3, 1, 1), window(4, 3, 1, 1)});
  check_convolution({0, 1, 4, 8, {}, window(4, 3), window(4, 3)});
}

TEST_CASE("a lookup gives the columns of a narrow matrix, and raises for a bad index") {
  for (const Mode mode : kModes) {
    for (const Index k : {1, 101, 4200}) {
      const Encoded table(kTypes[mode], Floats(21 * k).data(), k, 21);
      const Index indices[] = {20, 0, 17, 17, 21, -1};
      Outcome expected{std::vector<float>(6 * k)};
      for (Index i = 0; i < 4; ++i) {
        std::copy_n(&table.decoded[indices[i] * k], k, &expected.values[i * k]);
      }
      for_each_path(mode, [&](const NarrowKernels& kernels) {
        const Outcome all = run(kernels.lookup, {6, 21, k, indices, table.memory.data()}, 6, k, 2);
        CHECK(all == expected);
        CHECK(all.fault != nullptr);
        CHECK(run(kernels.lookup, {4, 21, k, indices, table.memory.data()}, 4, k).fault == nullptr);
      });
    }
  }
}

}  // namespace
}  // namespace ingot::testing
#endif
