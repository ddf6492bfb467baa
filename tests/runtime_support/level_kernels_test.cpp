// The kernels for an archive's own integers, against plain loops.
#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
constexpr testing::LevelKernels kLevelKernels = {gemm_levels, quantized_convolution,
                                                 quantized_depthwise_convolution};
}
#else
#include <ingot/cpu/dot_products.h>
#include <ingot/narrow_weights.h>

#include <array>
#include <cstring>
#include <random>

#include "narrow_rig.h"

namespace ingot::testing {
struct LevelKernels {
  void (*gemm)(Context&, const LevelsGemm&, Epilogue);
  void (*convolution)(Context&, const QuantizedConvolution&, Epilogue);
  void (*depthwise)(Context&, const QuantizedDepthwiseConvolution&, Epilogue);
};
}  // namespace ingot::testing

#define INGOT_TARGET_SOURCE "level_kernels_test.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::testing {
namespace {

template <typename Check>
void for_each_integer_path(const Check& check) {
  for (const Isa isa : runnable_isas()) {
    for (const bool dot_products : {false, true}) {
      allow_dot_products(dot_products);
      CAPTURE(isa_name(isa), dot_products);
      if (!dot_products || uses_int8_dot_products(isa)) check(INGOT_FOR_ISA(isa, kLevelKernels));
    }
  }
}

std::vector<float> whole_numbers(Index count, int least, int greatest) {
  std::minstd_rand random(count);
  std::vector<float> values(count);
  for (float& value : values)
    value = static_cast<float>(std::uniform_int_distribution(least, greatest)(random));
  return values;
}

/// They end at an unmapped page.
struct Bytes {
  Floats memory;
  std::int8_t* data;

  explicit Bytes(const std::vector<float>& values)
      : memory(ceil_div(std::ssize(values), 4)),
        data(reinterpret_cast<std::int8_t*>(memory.data() + ceil_div(std::ssize(values), 4)) -
             values.size()) {
    std::ranges::transform(values, data,
                           [](float x) { return static_cast<std::int8_t>(static_cast<int>(x)); });
  }
};

void check_level_gemm(Index m, Index n, Index k, Index bits, Index group_size, bool is_whole) {
  CAPTURE(m, n, k, bits, group_size, is_whole);
  const Index groups = k / group_size, least = bits == 8 ? -128 : -8;
  const std::vector<float> levels =
      whole_numbers(n * k, static_cast<int>(least), static_cast<int>(-least - 1));
  const std::vector<float> zeros = whole_numbers(groups * n, -8, 7);
  const Floats scales(groups * n), offsets(groups * n);
  std::vector<float> weights(n * k), codes = levels;
  for (Index i = 0; i < n * k; ++i) {
    const Index place = i % k / group_size * n + i / k;
    weights[i] = (levels[i] - zeros[place]) * scales[place] + offsets[place];
    codes[i] += bits == 4 ? 8 : 0;
  }
  const Floats encoded((bits == 4 ? nibble_bytes(k, n) : narrow_bytes(NarrowType::kInt8, k, n)) /
                       4);
  const Bytes bytes(codes), packed_zeros(packed(zeros.data(), 1, groups, n));
  if (bits == 4) encode_nibbles({bytes.data, k, n, 1, k}, encoded.data());
  if (bits == 8)
    encode_quantized({bytes.data, k, n, 1, k}, std::vector<std::int32_t>(n).data(), encoded.data());
  const Floats a(is_whole ? whole_numbers(m * k, -30, 225) : Floats(m * k).copy());
  const Floats packed_scales(packed(scales.data(), 1, groups, n)),
      packed_offsets(packed(offsets.data(), 1, groups, n));
  const LevelsGemm gemm{
      {.m = m, .n = n, .k = k, .a = a.data(), .a_row_stride = k, .b = encoded.data()},
      {.bits = bits,
       .least_level = least,
       .group_size = group_size,
       .scales = packed_scales.data(),
       .byte_zero_points = packed_zeros.data,
       .offsets = packed_offsets.data(),
       .has_whole_input = is_whole}};
  const std::vector<double> expected = product(a.data(), weights.data(), m, n, k);
  for_each_integer_path([&](const LevelKernels& kernels) {
    const Outcome result = run(kernels.gemm, gemm, m, n);
    CHECK(relative_error(result.values, expected) < 4e-5);
    CHECK(run(kernels.gemm, gemm, m, n, 3) == result);
  });
}

/// `input` holds levels less the zero level, and `weights` is [group][output][tap][input].
std::vector<float> convolved(NarrowConvolution c, const std::vector<float>& input,
                             const std::vector<float>& weights) {
  const Index m = c.batch * c.height.output * c.width.output, n = c.output_channels / c.groups;
  const Index k = c.height.kernel * c.width.kernel * c.input_channels / c.groups;
  c.input = input.data();
  const std::vector<float> patches = unfolded(c, m, k);
  std::vector<float> result(m * c.output_channels);
  for (Index group = 0; group < c.groups; ++group) {
    const std::vector<double> sums =
        product(&patches[group * m * k], &weights[group * n * k], m, n, k);
    for (Index i = 0; i < m * n; ++i)
      result[(i / n * c.groups + group) * n + i % n] = static_cast<float>(sums[i]);
  }
  return result;
}

void check_exact_convolution(const NarrowConvolution& c, const std::vector<float>& input,
                             const std::vector<float>& weights) {
  CAPTURE(c.batch, c.input_channels, c.output_channels, c.height.input);
  const Index n = c.output_channels, k = 9 * c.input_channels;
  const Floats encoded(narrow_bytes(NarrowType::kInt8, k, n) / 4);
  encode_quantized({Bytes(weights).data, k, n, 1, k}, std::vector<std::int32_t>(n).data(),
                   encoded.data());
  const std::vector<float> expected = convolved(c, input, weights);
  for (const bool is_unsigned : {false, true}) {
    std::vector<float> levels = input;
    for (float& level : levels) level += is_unsigned ? 128 : 0;
    const Bytes bytes(levels);
    const QuantizedConvolution kernel{
        c.batch,        1,       c.input_channels, n,           {},
        c.height,       c.width, bytes.data,       is_unsigned, is_unsigned ? 128 : 0,
        encoded.data(), true};
    for_each_integer_path([&](const LevelKernels& kernels) {
      CHECK(run(kernels.convolution, kernel, std::ssize(expected) / n, n, 2).values == expected);
    });
  }
}

void check_byte_depthwise(Index batch, Index groups, Index inputs, Index outputs, Window height,
                          Window width) {
  CAPTURE(batch, groups, inputs, outputs, height.input, width.input);
  constexpr int kZero = 100;
  const Index n = groups * outputs, k = height.kernel * width.kernel * inputs;
  std::vector<float> levels =
      whole_numbers(batch * height.input * width.input * groups * inputs, 0, 255);
  std::vector<float> weights = whole_numbers(n * k, -128, 127), by_tap(n * k);
  std::vector<std::int32_t> zeros(n);
  for (Index i = 0; i < n * k; ++i) {
    by_tap[i % k * n + i / k] = weights[i];
    zeros[i / k] = static_cast<std::int32_t>(i / k % 5);
    weights[i] -= static_cast<float>(zeros[i / k]);
  }
  const Bytes input(levels), weight(packed(by_tap.data(), 1, k, n));
  for (float& level : levels) level -= kZero;
  const std::vector<float> expected =
      convolved({batch, groups, groups * inputs, n, {}, height, width}, levels, weights);
  const QuantizedDepthwiseConvolution kernel{
      batch, n, height, width, input.data, true, kZero, weight.data, zeros.data(), inputs, outputs};
  for_each_integer_path([&](const LevelKernels& kernels) {
    CHECK(run(kernels.depthwise, kernel, std::ssize(expected) / n, n, 2).values == expected);
  });
}

TEST_CASE("stored levels meet floats as the weights that they stand for do") {
  for (const Index bits : {4, 8}) {
    for (const bool is_whole : {false, true}) {
      for (const auto [m, n, k, group] : {std::array{1, 70, 96, 32},
                                          {3, 16, 37, 37},
                                          {9, 130, 1601, 1601},
                                          {23, 81, 1792, 128},
                                          {14, 40, 960, 48},
                                          {200, 64, 64, 16}})
        check_level_gemm(m, n, k, bits, group, is_whole);
    }
  }
}

TEST_CASE("Winograd's convolution of bytes is exact") {
  for (const auto [batch, channels, n, side] :
       {std::array{1, 64, 40, 30}, {2, 20, 16, 15}, {1, 260, 33, 16}}) {
    check_exact_convolution({batch, 1, channels, n, {}, window(side, 3, 1, 1), window(side + 3, 3)},
                            whole_numbers(batch * side * (side + 3) * channels, -128, 127),
                            whole_numbers(9 * channels * n, -128, 127));
  }
}

TEST_CASE("no transformed byte overflows, and no sum") {
  constexpr Index kChannels = 112, kSide = 18;
  const NarrowConvolution c{1, 1, kChannels, 16, {}, window(kSide, 3), window(kSide, 3)};
  const std::vector<float> lowest(9 * kChannels * 16, -128);
  std::vector<float> input(kSide * kSide * kChannels, -128);
  check_exact_convolution(c, input, lowest);
  // These signs are those of the transform's largest row.
  for (Index i = 0; i < std::ssize(input); ++i) {
    if ((i / kChannels % kSide % 4 == 2) != (i / kChannels / kSide % 4 == 2)) input[i] = 127;
  }
  check_exact_convolution(c, input, lowest);
}

TEST_CASE("depthwise convolution of bytes is exact, in pieces of any shape") {
  check_byte_depthwise(2, 72, 1, 1, window(29, 3, 1, 1), window(40, 3, 1, 1));
  check_byte_depthwise(1, 19, 1, 1, window(60, 5, 2, 2), window(150, 5, 2, 2));
  check_byte_depthwise(1, 17, 1, 1, {}, window(5000, 9, 1, 20, 3));
  check_byte_depthwise(1, 35, 1, 2, window(7, 3, 1, 4), window(5, 3, 1, 4));
  check_byte_depthwise(1, 22, 4, 4, window(20, 3, 2, 1), window(20, 3, 2, 1));
  check_byte_depthwise(1, 16, 1, 1, window(50, 3, 1, 1, 20), window(50, 3, 1, 1, 20));
}

}  // namespace
}  // namespace ingot::testing
#endif
