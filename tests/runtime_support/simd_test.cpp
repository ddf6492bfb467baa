// The vector primitives and the error bounds that simd/math.h states, on every instruction set.
#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

Vec apply(std::string_view name, Vec x) {
  if (name == "exp") return exp(x);
  if (name == "expm1") return expm1(x);
  if (name == "sigmoid") return sigmoid(x);
  if (name == "log") return log(x);
  if (name == "log1p") return log1p(x);
  if (name == "tanh") return tanh(x);
  if (name == "erf") return erf(x);
  if (name == "sin") return sin(x);
  if (name == "cos") return cos(x);
  if (name == "sqrt") return sqrt(x);
  if (name == "round") return round(x);
  if (name == "floor") return floor(x);
  if (name == "ceil") return ceil(x);
  return trunc(x);
}

void map(std::string_view name, float* values, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    store(values + i, apply(name, load(values + i, count - i)), count - i);
  }
}

/// Copies the values that `keep` marks to every second place, and marks those above zero.
void filter(const float* values, Index stride, Index count, bool* keep, float* result) {
  for (Index i = 0; i < count; i += kLanes) {
    const Vec x = load_strided(values + i * stride, stride, count - i);
    store_strided(result + 2 * i, 2, select(load(keep + i, count - i), x, Vec{}), count - i);
    store(keep + i, x > 0.0F, count - i);
  }
}

float largest(const float* values, Index count) {
  Vec result = broadcast(values[0]);
  for (Index i = 0; i < count; i += kLanes) {
    result = maximum(result, select(first_lanes(count - i), load(values + i, count - i), result));
  }
  return reduce_maximum(result);
}

}  // namespace
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#else
#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <string_view>

#include "kernel_rig.h"

#define INGOT_TARGET_SOURCE "simd_test.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::testing {
namespace {

/// Every magnitude, a dense sweep of the usual range, and the values at which functions change.
std::vector<float> arguments() {
  std::vector<float> values{0,    NAN,  INFINITY, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 1,      0.5F,
                            1.5F, 2.5F, 88.72F,   88.73F,  103.9F,  0x1p17F,      0x1p23F};
  for (std::uint32_t bits = 0; bits < 0x7f800000; bits += 50021) {
    values.push_back(std::bit_cast<float>(bits));
  }
  for (int i = 0; i < 40000; ++i) values.push_back(static_cast<float>(i * 1e-8 * (i + 1) * 7));
  for (int i = 1; i < 80000; i += 7) values.push_back(static_cast<float>(i * M_PI_2));
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

double error_in_ulp(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  if (std::isnan(actual)) return INFINITY;
  return std::abs(actual - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

void check_bound(std::string_view name, double (*exact)(double), double bound) {
  static const std::vector<float> kArguments = arguments();
  for (const Isa isa : runnable_isas()) {
    const Floats values(kArguments);
    INGOT_FOR_ISA(isa, map)(name, values.data(), std::ssize(kArguments));
    double worst = 0;
    float worst_argument = 0;
    for (Index i = 0; i < std::ssize(kArguments); ++i) {
      const double expected = exact(kArguments[i]);
      if (name == "sigmoid" && expected < FLT_MIN && values[i] == 0) continue;
      const double error = error_in_ulp(values[i], expected);
      if (error > worst) worst_argument = kArguments[i];
      worst = std::max(worst, error);
    }
    CAPTURE(name, isa_name(isa), worst_argument);
    CHECK(worst <= bound);
  }
}

TEST_CASE("vector functions keep their stated error bounds") {
  check_bound("exp", std::exp, 3);
  check_bound("expm1", std::expm1, 3);
  check_bound("sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, 4);
  check_bound("log", std::log, 2);
  check_bound("log1p", std::log1p, 3);
  check_bound("tanh", std::tanh, 7);
  check_bound("erf", std::erf, 8);
  check_bound("sin", std::sin, 3);
  check_bound("cos", std::cos, 3);
  check_bound("sqrt", std::sqrt, 0.5);
}

TEST_CASE("vector rounding is exact") {
  check_bound("round", std::nearbyint, 0);
  check_bound("floor", std::floor, 0);
  check_bound("ceil", std::ceil, 0);
  check_bound("trunc", std::trunc, 0);
}

TEST_CASE("strided and boolean accesses touch only the elements that they are given") {
  for (const Isa isa : runnable_isas()) {
    for (Index count = 1; count <= 35; ++count) {
      CAPTURE(isa_name(isa), count);
      const Floats values(3 * count - 2);
      const Floats result(2 * count - 1);
      std::vector<float> expected = result.copy();
      bool keep[36];
      for (Index i = 0; i <= count; ++i) keep[i] = i % 3 != 1 || i == count;
      for (Index i = 0; i < count; ++i) expected[2 * i] = keep[i] ? values[3 * i] : 0;
      INGOT_FOR_ISA(isa, filter)(values.data(), 3, count, keep, result.data());
      CHECK(result.copy() == expected);
      for (Index i = 0; i < count; ++i) CHECK(keep[i] == (values[3 * i] > 0));
      CHECK(keep[count]);
    }
  }
}

TEST_CASE("a maximum finds the largest value, or a NaN in any lane") {
  for (const Isa isa : runnable_isas()) {
    for (Index place = 0; place < 35; ++place) {
      const Floats values(35);
      values[place] = 2;
      CHECK(INGOT_FOR_ISA(isa, largest)(values.data(), 35) == 2);
      values[place] = NAN;
      CHECK(std::isnan(INGOT_FOR_ISA(isa, largest)(values.data(), 35)));
    }
  }
}

}  // namespace
}  // namespace ingot::testing
#endif
