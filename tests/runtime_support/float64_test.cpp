// The error bound that simd/float64_math.h states, on every instruction set.
#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

float64::Vec apply(std::string_view name, float64::Vec x) {
  if (name == "exp") return float64::exp(x);
  if (name == "expm1") return float64::expm1(x);
  if (name == "sigmoid") return float64::sigmoid(x);
  if (name == "tanh") return float64::tanh(x);
  if (name == "erf") return float64::erf(x);
  if (name == "log") return float64::log(x);
  if (name == "log1p") return float64::log1p(x);
  if (name == "sin") return float64::sin(x);
  if (name == "cos") return float64::cos(x);
  return float64::sqrt(x);
}

void map_doubles(std::string_view name, double* values, Index count) {
  for (Index i = 0; i < count; i += float64::kLanes) {
    float64::store(values + i, apply(name, float64::load(values + i, count - i)), count - i);
  }
}

}  // namespace
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#else
#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <string_view>

#include "kernel_rig.h"

#define INGOT_TARGET_SOURCE "float64_test.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::testing {
namespace {

/// Every magnitude, a dense sweep of the usual range, and the values at which functions change.
std::vector<double> double_arguments() {
  std::vector<double> values{0, NAN,    INFINITY, DBL_MAX, DBL_MIN, DBL_TRUE_MIN,
                             1, 709.78, 709.79,   745.1,   0x1p16};
  for (std::uint64_t bits = 0; bits < 0x7ff0000000000000; bits += 400'000'000'000'037) {
    values.push_back(std::bit_cast<double>(bits));
  }
  for (int i = 0; i < 40000; ++i) values.push_back(i * 5e-7 * (i + 1));
  for (int i = 1; i < 45000; ++i) values.push_back(i * std::numbers::pi / 2);
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

double error_in_last_place(double actual, long double exact) {
  const auto rounded = static_cast<double>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  if (std::isnan(actual)) return INFINITY;
  const long double unit = std::ldexp(1.0L, std::max(std::ilogb(exact), -1022) - 52);
  return static_cast<double>(std::abs(actual - exact) / unit);
}

void check_double_bound(std::string_view name, long double (*exact)(long double)) {
  static const std::vector<double> kArguments = double_arguments();
  for (const Isa isa : runnable_isas()) {
    std::vector<double> values = kArguments;
    INGOT_FOR_ISA(isa, map_doubles)(name, values.data(), std::ssize(values));
    double worst = 0, worst_argument = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const long double expected = exact(kArguments[i]);
      if (name == "sigmoid" && expected < DBL_MIN && values[i] == 0) continue;
      const double error = error_in_last_place(values[i], expected);
      if (error > worst) worst_argument = kArguments[i];
      worst = std::max(worst, error);
    }
    CAPTURE(name, isa_name(isa), worst_argument);
    CHECK(worst <= 4);
  }
}

TEST_CASE("vector functions of doubles keep their stated error bound") {
  check_double_bound("exp", std::exp);
  check_double_bound("expm1", std::expm1);
  check_double_bound("sigmoid", [](long double x) { return 1 / (1 + std::exp(-x)); });
  check_double_bound("tanh", std::tanh);
  check_double_bound("erf", std::erf);
  check_double_bound("log", std::log);
  check_double_bound("log1p", std::log1p);
  check_double_bound("sin", std::sin);
  check_double_bound("cos", std::cos);
  check_double_bound("sqrt", std::sqrt);
}

}  // namespace
}  // namespace ingot::testing
#endif
