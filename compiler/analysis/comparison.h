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

/// How far a tensor is from its reference as a whole, where no element is expected to match.
struct Deviation {
  /// The norm of the difference over that of the reference; for integers, the share that differs.
  double error = 0;
  /// As in "relative error 1.2e-02, cosine 0.99993, at worst 3.1e-02 of the largest magnitude".
  std::string text;
};

Deviation deviation_of(const HostTensor& actual, const HostTensor& reference);

}  // namespace ingot::compiler
