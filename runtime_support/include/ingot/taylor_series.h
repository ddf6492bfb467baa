// The series by which the exponential of a matrix is taken.
#ifndef INGOT_TAYLOR_SERIES_H
#define INGOT_TAYLOR_SERIES_H

#include <ingot/version.h>

#include <array>

namespace ingot::INGOT_ABI {
namespace linear_algebra {

constexpr int kTaylorTerms = 20, kTaylorPowers = 4;

/// Up to this norm, the terms that are left out are below the rounding error.
template <typename Real>
constexpr double kMostTaylorNorm = sizeof(Real) == sizeof(float) ? 2 : 1.2;

constexpr std::array<double, kTaylorTerms> inverse_factorials() {
  std::array<double, kTaylorTerms> values{1};
  for (int k = 1; k < kTaylorTerms; ++k) values[k] = values[k - 1] / k;
  return values;
}

}  // namespace linear_algebra
}  // namespace ingot::INGOT_ABI

#endif
