// A customer's kernels, for the operators that test_user_kernels.py defines.
#pragma once

#include <ingot/kernel.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shop {

using ingot::Index;
using ingot::Output;
using ingot::View;

constexpr double kGain = 2;
constexpr std::string_view kSoft = "soft";

template <typename T, int Rank>
INGOT_KERNEL("shop::gain")
void gain(ingot::Context& context, View<const T, Rank> x, Output<T, Rank> result, T g = T(kGain),
          std::string_view mode = kSoft, std::optional<View<const T, 1>> bias = {},
          bool clip = true, ingot::List<int> steps = {1, -3}, Index default_ = 0) {
  const T offset = std::accumulate(steps.begin(), steps.end(), T(default_));
  ingot::parallel_for(context, x.size(), 100, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      T value = mode == kSoft ? std::tanh(g * x.data[k]) : g * x.data[k];
      if (bias) value += (*bias)(k % bias->size());
      result.data[k] = offset + (clip ? std::clamp<T>(value, -1, 1) : value);
    }
  });
}

INGOT_KERNEL("shop::blend")
inline void blend(ingot::List<View<const float, 2>> parts, const ingot::List<double>& weights,
                  Output<float, 2> sum, Output<std::int64_t, 0> count) {
  std::fill(sum.begin(), sum.end(), 0.0F);
  for (Index part = 0; part < parts.size(); ++part) {
    for (Index k = 0; k < sum.size(); ++k) sum.data[k] += weights[part] * parts[part].data[k];
  }
  count() = parts.size();
}

INGOT_KERNEL("shop::blend")
inline void blend(std::tuple<View<const float, 2>, View<const std::int64_t, 1>> parts,
                  ingot::List<double> weights, Output<float, 2> sum,
                  Output<std::int64_t, 0> count) {
  const auto [rows, row] = parts;
  for (Index k = 0; k < sum.size(); ++k) {
    sum.data[k] = weights[0] * rows.data[k] + weights[1] * row(k % row.size());
  }
  count() = 2;
}

INGOT_KERNEL("shop::partition")
inline ingot::Error partition(View<const float, 2> x,
                              ingot::List<ingot::DynamicOutput<float, 1>> sides) {
  for (Index side = 0; side < sides.size(); ++side) {
    const auto room = sides[side].allocate({x.size()});
    if (!room) return room.error();
    Index count = 0;
    for (const float value : x) {
      if (std::isnan(value)) return ingot::kernel_error("NaN has none of %d sides", 2);
      if (side == 0 ? value > 0 : value < 0) room->data[count++] = value;
    }
    if (ingot::Error error = sides[side].allocate({count}).error()) return error;
  }
  return {};
}

INGOT_KERNEL("shop::balance")
inline void balance(View<const float, 2> x, Output<std::int64_t, 0> result) {
  result() = 0;
  for (const float value : x) result() += static_cast<int>(value > 0) - static_cast<int>(value < 0);
}

/// In another order than Python's.
template <int Rank>
INGOT_KERNEL("shop::accumulate")
void accumulate(std::optional<View<float, Rank - 1>> last, View<const float, Rank> x,
                View<float, Rank - 1> total) {
  for (Index k = 0; k < x.size(); ++k) {
    total.data[k % total.size()] += x.data[k];
    if (last) last->data[k % total.size()] = x.data[k];
  }
}

}  // namespace shop
