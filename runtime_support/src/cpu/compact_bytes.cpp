// Products and convolutions of bytes, two rows at a time, for the least memory and code.
#ifndef INGOT_TARGET
#include <ingot/arithmetic.h>

#include "cpu/compact_layers.h"
#include "cpu/narrow_layout.h"
#include "cpu/short_pairs.h"
#define INGOT_TARGET_SOURCE "cpu/compact_bytes.cpp"
#include <ingot/cpu/for_each_target.h>
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace compact_bytes_detail {

// Weights are 128 above their value, and the 32 bits of a sum hold that too.
static_assert(std::int64_t{kMaxCompactDepth} * 128 * 255 < std::int64_t{1} << 31);

/// Four depths of two rows.
struct Step {
#if INGOT_WITH_DSP
  dsp::Pairs rows[2];
#else
  std::int16_t rows[2][4];
#endif
};

/// Gives one row of the steps these bytes, which are signed once `flip` is applied. Returns their
/// sum.
std::int32_t widen_row(const std::byte* bytes, Index count, std::uint32_t flip, int row,
                       Step* steps) {
  std::int32_t sum = 0;
  for (Index step = 0; step < count; ++step) {
    const std::uint32_t word = read_as<std::uint32_t>(bytes + 4 * step) ^ flip;
#if INGOT_WITH_DSP
    steps[step].rows[row] = dsp::signed_pairs(word);
    dsp::add_dot_product(sum, steps[step].rows[row], {0x10001, 0x10001});
#else
    for (int i = 0; i < 4; ++i)
      sum += steps[step].rows[row][i] = static_cast<std::int8_t>(word >> 8 * i);
#endif
  }
  return sum;
}

/// Adds to each row's start the products with the columns of one panel.
INGOT_INLINE void multiply_steps(const Step* first, const Step* last, const std::byte* lines,
                                 const std::int32_t (&starts)[2], float* sums) {
#if INGOT_WITH_DSP
#pragma GCC unroll 1
  for (int column = 0; column < kPanelWidth; column += 2) {
    std::int32_t upper[2] = {starts[0], starts[0]}, lower[2] = {starts[1], starts[1]};
    const auto* words = reinterpret_cast<const std::uint32_t*>(lines) + column;
    for (const Step* step = first; step != last; ++step, words += kPanelWidth) {
#pragma GCC unroll 2
      for (int j = 0; j < 2; ++j) {
        const dsp::Pairs weights = dsp::unsigned_pairs(words[j]);
        dsp::add_dot_product(upper[j], step->rows[0], weights);
        dsp::add_dot_product(lower[j], step->rows[1], weights);
      }
    }
#pragma GCC unroll 2
    for (int j = 0; j < 2; ++j) {
      sums[column + j] = static_cast<float>(upper[j]);
      sums[compact::kColumns + column + j] = static_cast<float>(lower[j]);
    }
  }
#else
#pragma GCC unroll 1
  for (int column = 0; column < kPanelWidth; column += kLanes) {
    Mask upper = Mask{} + starts[0], lower = Mask{} + starts[1];
    const auto* words = reinterpret_cast<const std::int32_t*>(lines) + column;
    for (const Step* step = first; step != last; ++step, words += kPanelWidth) {
      const Mask line = load_integers(words);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const Mask weights = line >> 8 * i & 255;
        upper += weights * std::int32_t{step->rows[0][i]};
        lower += weights * std::int32_t{step->rows[1][i]};
      }
    }
    store(sums + column, to_floats(upper));
    store(sums + compact::kColumns + column, to_floats(lower));
  }
#endif
}

/// One product of [m, k] by [k, n], whose results go from `first_row` and `first_column` on.
struct ByteProduct {
  Index m, n, k;
  const std::byte* b;
  Index first_row, first_column;
  /// If not, its panels start with minus their zero points, and not with scales.
  bool is_rotated;
  std::uint32_t flip;
};

/// Writes the bytes of a row, padded to whole words, and returns what one is worth.
using RowReader = FunctionRef<float(Index row, std::byte* bytes)>;

void multiply_bytes(Context& context, const ByteProduct& p, RowReader read, Epilogue epilogue) {
  const Index padded = round_up(p.k, kDepthBlock), count = ceil_div(p.is_rotated ? padded : p.k, 4);
  float* sums = context.scratch(0);
  auto* steps = past_compact_sums<Step>(context);
  auto* bytes = reinterpret_cast<std::byte*>(steps + padded / 4);
  for (Index row = 0; row < p.m; row += 2) {
    const Index rows = min(p.m - row, 2);
    std::int32_t starts[2];
    float factors[2];
    for (int i = 0; i < 2; ++i) {
      // A missing last row repeats the one before.
      const float scale = i < rows ? read(row + i, bytes) : 0;
      const std::int32_t total = widen_row(bytes, count, p.flip, i, steps);
      starts[i] = -128 * total;
      factors[i] = p.is_rotated ? scale : static_cast<float>(total);
    }
    for (Index left = 0; left < p.n; left += compact::kColumns) {
      const Index right = min(left + compact::kColumns, p.n);
      for (Index column = left; column < right; column += kPanelWidth) {
        const std::byte* panel = p.b + column / kPanelWidth * kInt8Layout.panel_bytes(p.k);
        float* own = sums + column - left;
        multiply_steps(steps, steps + count, panel + kLineBytes, starts, own);
        for (Index j = 0; j < kPanelWidth; j += kLanes) {
          const Vec header = load(reinterpret_cast<const float*>(panel) + j);
          for (int i = 0; i < 2; ++i) {
            float* place = own + i * compact::kColumns + j;
            store(place, p.is_rotated ? load(place) * header * factors[i]
                                      : fma(header, broadcast(factors[i]), load(place)));
          }
        }
      }
      epilogue({sums, compact::kColumns, p.first_row + row, p.first_row + row + rows,
                p.first_column + left, p.first_column + right});
    }
  }
}

/// Where a reader may keep its row as floats.
float* floats_after(std::byte* bytes, Index k) {
  return reinterpret_cast<float*>(bytes + round_up(k, kDepthBlock));
}

/// Rotates the `k` floats after `bytes` as narrow_layout.h says, and rounds them.
float rotate_and_round(std::byte* bytes, Index k) {
  float* values = floats_after(bytes, k);
  const Index length = round_up(k, kDepthBlock);
  for (Index i = 0; i < length; ++i)
    values[i] = i < k ? values[i] * kRotationFactors.values[i % kDepthBlock] : 0;
  for (Index distance = 1; distance < kDepthBlock; distance *= 2) {
    for (Index i = 0; i < length; i = (i + distance + 1) & ~distance) {
      const float other = values[i + distance];
      values[i + distance] = values[i] - other;
      values[i] += other;
    }
  }
  float limit = 0x1p-120F, zero_if_finite = 0;
  for (Index i = 0; i < length; ++i) {
    limit = __builtin_fabsf(values[i]) > limit ? __builtin_fabsf(values[i]) : limit;
    zero_if_finite += values[i] * 0;
  }
  const float inverse = 127 / limit;
  for (Index i = 0; i < length; ++i) {
    const float scaled = values[i] * inverse;
    bytes[i] =
        static_cast<std::byte>(to_integer<std::int32_t>(scaled + (scaled < 0 ? -0.5F : 0.5F)));
  }
  return limit / 127 + zero_if_finite;
}

template <typename Layer>
ByteProduct product_of_group(const Layer& c, Index group, bool is_rotated, std::uint32_t flip) {
  const Index n = c.output_channels / c.groups, k = compact::patch_size(c);
  const auto* b = static_cast<const std::byte*>(c.weight) + group * kInt8Layout.matrix_bytes(k, n);
  return {compact::pixels_of(c), n, k, b, 0, group * n, is_rotated, flip};
}

/// Computes as many of the channels as it can several at a time, and returns where it stopped.
INGOT_INLINE Index convolve_neighbours(const QuantizedDepthwiseConvolution& c, compact::Taps taps,
                                       Index channel, Index end, float* sums) {
  const auto* input = static_cast<const std::uint8_t*>(c.input);
#if INGOT_WITH_DSP
  const std::uint32_t flip = c.is_unsigned ? 0 : 0x80808080;
  const std::uint32_t shifts =
      static_cast<std::uint16_t>((c.is_unsigned ? 0 : -128) - c.zero_level) * 0x10001U;
  for (; channel + 4 <= end; channel += 4, sums += 4) {
    const std::int32_t* zeros = c.weight_zero_points + channel;
    if ((zeros[0] | zeros[1] | zeros[2] | zeros[3]) != 0) break;
    const auto* levels = reinterpret_cast<const std::byte*>(input + channel);
    const auto* weight =
        reinterpret_cast<const std::byte*>(c.weight) + compact::first_weight(c, channel);
    std::int32_t totals[4] = {};
    for (const compact::Tap tap : taps) {
      dsp::add_products(
          totals, dsp::shifted_pairs(read_as<std::uint32_t>(levels + tap.input) ^ flip, shifts),
          dsp::signed_pairs(read_as<std::uint32_t>(weight + tap.weight)));
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) sums[i] = static_cast<float>(totals[i]);
  }
#else
  // Where a vector is four scalars, integers are quicker.
  for (; INGOT_TARGET != INGOT_ISA_PORTABLE && channel + kLanes <= end;
       channel += kLanes, sums += kLanes) {
    const Vec zeros = to_floats(load_integers(c.weight_zero_points + channel));
    const std::int8_t* weight = c.weight + compact::first_weight(c, channel);
    Vec sum{};
    for (const compact::Tap tap : taps) {
      const std::uint8_t* levels = input + tap.input + channel;
      const Vec x = c.is_unsigned ? load_bytes(levels)
                                  : load_bytes(reinterpret_cast<const std::int8_t*>(levels));
      sum = fma(x - static_cast<float>(c.zero_level), load_bytes(weight + tap.weight) - zeros, sum);
    }
    store(sums, sum);
  }
#endif
  return channel;
}

}  // namespace compact_bytes_detail

void compact_gemm_int8(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  using namespace compact_bytes_detail;
  const NarrowGemm& g = arguments;
  for (Index batch = 0; batch < g.outer_batches * g.inner_batches; ++batch) {
    const Index outer = batch / g.inner_batches, inner = batch % g.inner_batches;
    const float* a = g.a + outer * g.a_outer_stride + inner * g.a_inner_stride;
    const Index matrix = outer * g.b_outer_stride + inner * g.b_inner_stride;
    const auto* b =
        static_cast<const std::byte*>(g.b) + matrix * kInt8Layout.matrix_bytes(g.k, g.n);
    const auto read = [&](Index row, std::byte* bytes) {
      for (Index i = 0; i < g.k; ++i) floats_after(bytes, g.k)[i] = a[row * g.a_row_stride + i];
      return rotate_and_round(bytes, g.k);
    };
    multiply_bytes(context, {g.m, g.n, g.k, b, batch * g.m, 0, true, 0}, read, epilogue);
  }
}

void compact_convolution_int8(Context& context, const NarrowConvolution& arguments,
                              Epilogue epilogue) {
  using namespace compact_bytes_detail;
  for (Index group = 0; group < arguments.groups; ++group) {
    const ByteProduct product = product_of_group(arguments, group, true, 0);
    const auto read = [&](Index pixel, std::byte* bytes) {
      compact::gather_patch(arguments, pixel, group, 0.0F, floats_after(bytes, product.k));
      return rotate_and_round(bytes, product.k);
    };
    multiply_bytes(context, product, read, epilogue);
  }
}

void compact_quantized_convolution(Context& context, const QuantizedConvolution& arguments,
                                   Epilogue epilogue) {
  using namespace compact_bytes_detail;
  const std::uint32_t flip = arguments.is_unsigned ? 0x80808080 : 0;
  for (Index group = 0; group < arguments.groups; ++group) {
    const ByteProduct product = product_of_group(arguments, group, false, flip);
    const auto read = [&](Index pixel, std::byte* bytes) {
      compact::gather_patch(arguments, pixel, group,
                            static_cast<std::byte>(arguments.padding_level), bytes);
      for (Index i = product.k; i % 4 != 0; ++i) bytes[i] = static_cast<std::byte>(flip);
      return 1.0F;
    };
    multiply_bytes(context, product, read, epilogue);
  }
}

void compact_quantized_depthwise_convolution(Context& context,
                                             const QuantizedDepthwiseConvolution& arguments,
                                             Epilogue epilogue) {
  const QuantizedDepthwiseConvolution& c = arguments;
  const int flip = c.is_unsigned ? 0 : 128, zero_level = static_cast<int>(c.zero_level) + flip;
  const auto convolve = [&](compact::Taps taps, Index left, Index right, float* sums) {
    Index channel = left;
    if (c.group_outputs == 1)
      channel = compact_bytes_detail::convolve_neighbours(c, taps, left, right, sums);
    for (; channel < right; ++channel) {
      const auto* input =
          static_cast<const std::uint8_t*>(c.input) + channel / c.group_outputs * c.group_inputs;
      const std::int8_t* weight = c.weight + compact::first_weight(c, channel);
      std::int32_t sum = 0, levels = 0;
      for (Index i = 0; i < c.group_inputs; ++i, ++input, weight += kPanelWidth) {
        for (const compact::Tap tap : taps) {
          const int level = (input[tap.input] ^ flip) - zero_level;
          sum += level * weight[tap.weight];
          levels += level;
        }
      }
      sums[channel - left] =
          static_cast<float>(sum) -
          static_cast<float>(levels) * static_cast<float>(c.weight_zero_points[channel]);
    }
  };
  walk_depthwise(context, c, convolve, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
