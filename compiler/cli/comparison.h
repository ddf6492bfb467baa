// Decides whether a tensor matches its reference.
#pragma once

#include <string>

#include "compiler/ir/host_tensor.h"

namespace ingot::compiler {

struct Comparison {
  /// The largest difference, over the reference's largest magnitude.
  double error = 0;
  /// What is wrong, as in "element [0, 3] is 1.5, but should be 2"; empty if they match.
  std::string mismatch;
};

/// Types, shapes and integers must be equal, and NaN and infinities in the same places. `tolerance`
/// is the error allowed to float32; float64 gets a millionth of it, and the 16-bit types more.
Comparison compare(const HostTensor& actual, const HostTensor& reference, double tolerance);

}  // namespace ingot::compiler
