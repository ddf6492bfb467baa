// Compares the generated code with libtorch, and looks for the cause of a difference.
#pragma once

#include <optional>

#include "compiler/host/requests.h"

namespace ingot::compiler {

struct VerifyOptions {
  /// By default it depends on the precision.
  std::optional<double> tolerance;
  /// How many of the layers that a reduced precision hurts most to name.
  int worst_layers = 10;
};

/// Prints the error of each result. Throws UserError, with the first value that diverges, if one is
/// beyond `tolerance`.
void verify_against_libtorch(const ModelOptions& model, const CallOptions& calls, double tolerance);

}  // namespace ingot::compiler
