// Runs one library call or kernel, and compares its result with sums taken in double.
#pragma once

#include <ingot/cuda/accumulator.h>
#include <ingot/cuda/frame.h>
#include <ingot/scalar.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "checks.h"

template <typename T>
double widen(T value) {
  return static_cast<ingot::cuda::Accumulator<T>>(value);
}

template <typename T>
T narrow(double value) {
  return static_cast<T>(static_cast<ingot::cuda::Accumulator<T>>(value));
}

/// From -scale to scale, and different at each call.
template <typename T>
std::vector<T> random_values(Index count, double scale = 1) {
  static std::uint64_t state = 1;
  std::vector<T> values(count);
  for (T& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    value = narrow<T>(scale * (static_cast<double>(state >> 40) / (1 << 23) - 1));
  }
  return values;
}

template <typename T>
std::vector<double> widen(const std::vector<T>& values) {
  std::vector<double> wide;
  for (const T value : values) wide.push_back(widen(value));
  return wide;
}

/// Two roundings to a 16-bit type, or the error of a sum of a few hundred terms in a wider one.
template <typename T>
constexpr double kTolerance = std::is_same_v<T, ingot::BFloat16> ? 0x1p-7
                              : std::is_same_v<T, ingot::Half>   ? 0x1p-10
                              : std::is_same_v<T, float>         ? 1e-5
                                                                 : 1e-13;

template <typename T>
void require_close(const std::vector<T>& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double value = widen(actual[i]), bound = kTolerance<T> * (1 + std::abs(expected[i]));
    if (std::isnan(expected[i]) ? std::isnan(value) : std::abs(value - expected[i]) <= bound) {
      continue;
    }
    std::fprintf(stderr, "element %zu is %g, but should be %g\n", i, value, expected[i]);
    std::_Exit(1);
  }
}

/// Every step of a program shares one queue, and so its plans and scratch memory.
template <typename Step>
void run_step(const Step& step) {
  static auto* const queue = new ingot::cuda::Queue();
  REQUIRE_OK(queue->enter([&] {
    ingot::cuda::Frame call;
    call.use(*queue, nullptr, {});
    step(call);
    return call.failure();
  }));
  REQUIRE_OK(queue->synchronize());
}
