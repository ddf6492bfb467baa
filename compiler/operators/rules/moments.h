// Means and variances, as accurate as eager's, which are summed in float64.
#pragma once

#include "compiler/operators/table.h"

namespace ingot::compiler {

/// Both are in memory, in 64-bit floats, and keep the dimensions.
struct Moments {
  Tensor mean;
  Tensor squares;  ///< The sum of the squared distances from the mean.
};

/// `epsilon` is what the caller will add to the variance, if anything. A variance far below it need
/// not be exact, which saves a pass.
Moments moments_of(Builder& build, const Tensor& input, const Dims& dims, Expr epsilon = {});

}  // namespace ingot::compiler
