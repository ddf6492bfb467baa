// Products and convolutions of floats, one row at a time, for the least memory and code.
#ifndef INGOT_TARGET
#include "cpu/compact_layers.h"
#define INGOT_TARGET_SOURCE "cpu/compact_floats.cpp"
#include <ingot/cpu/for_each_target.h>
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace compact_floats_detail {

template <int kVectors>
INGOT_INLINE void multiply_panels(const float* a, const float* b, Index k, float* c) {
  Vec sums[kVectors] = {};
#pragma GCC unroll 1
  for (Index depth = 0; depth < k; ++depth, b += kPanelWidth) {
    const Vec left = broadcast(a[depth]);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      const Index place = j / kVectorsPerPanel * k * kPanelWidth + j % kVectorsPerPanel * kLanes;
      sums[j] = fma(left, load(b + place), sums[j]);
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) store(c + j * kLanes, sums[j]);
}

/// The `n` results go to `row`, from `first_column` on.
void multiply_one_row(const float* a, const float* b, Index n, Index k, float* sums, Index row,
                      Index first_column, Epilogue epilogue) {
  for (Index left = 0; left < n; left += compact::kColumns) {
    const Index right = min(left + compact::kColumns, n);
    Index column = left;
    // Four vectors of sums hide the latency of each.
    for (; kVectorsPerPanel < 4 && column + 4 * kLanes <= right; column += 4 * kLanes)
      multiply_panels<4>(a, b + column * k, k, sums + column - left);
    for (; column < right; column += kPanelWidth)
      multiply_panels<kVectorsPerPanel>(a, b + column * k, k, sums + column - left);
    epilogue({sums, compact::kColumns, row, row + 1, first_column + left, first_column + right});
  }
}

}  // namespace compact_floats_detail

void compact_gemm(Context& context, const Gemm& arguments, Epilogue epilogue) {
  const Gemm& g = arguments;
  for (Index batch = 0; batch < g.outer_batches * g.inner_batches; ++batch) {
    const Index outer = batch / g.inner_batches, inner = batch % g.inner_batches;
    const float* a = g.a + outer * g.a_outer_stride + inner * g.a_inner_stride;
    const float* b = g.b + outer * g.b_outer_stride + inner * g.b_inner_stride;
    for (Index row = 0; row < g.m; ++row) {
      compact_floats_detail::multiply_one_row(a + row * g.a_row_stride, b, g.n, g.k,
                                              context.scratch(0), batch * g.m + row, 0, epilogue);
    }
  }
}

void compact_convolution(Context& context, const Convolution& arguments, Epilogue epilogue) {
  const Convolution& c = arguments;
  const Index n = c.output_channels / c.groups, k = compact::patch_size(c);
  auto* patch = past_compact_sums<float>(context);
  for (Index pixel = 0; pixel < compact::pixels_of(c); ++pixel) {
    for (Index group = 0; group < c.groups; ++group) {
      compact::gather_patch(c, pixel, group, 0.0F, patch);
      compact_floats_detail::multiply_one_row(patch,
                                              c.weight + group * round_up(n, kPanelWidth) * k, n, k,
                                              context.scratch(0), pixel, group * n, epilogue);
    }
  }
}

void compact_depthwise_convolution(Context& context, const DepthwiseConvolution& arguments,
                                   Epilogue epilogue) {
  const DepthwiseConvolution& c = arguments;
  const auto convolve = [&](compact::Taps taps, Index left, Index right, float* sums) {
    Index channel = left;
    for (; c.group_outputs == 1 && channel + kLanes <= right; channel += kLanes) {
      const float* weight = c.weight + compact::first_weight(c, channel);
      Vec sum{};
      for (const compact::Tap tap : taps)
        sum = fma(load(c.input + tap.input + channel), load(weight + tap.weight), sum);
      store(sums + channel - left, sum);
    }
    for (; channel < right; ++channel) {
      const float* input = c.input + channel / c.group_outputs * c.group_inputs;
      const float* weight = c.weight + compact::first_weight(c, channel);
      float sum = 0;
      for (const compact::Tap tap : taps) {
        for (Index i = 0; i < c.group_inputs; ++i)
          sum += input[tap.input + i] * weight[tap.weight + i * kPanelWidth];
      }
      sums[channel - left] = sum;
    }
  };
  walk_depthwise(context, c, convolve, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
