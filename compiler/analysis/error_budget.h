// Chooses each layer's precision for the least time within an error.
#pragma once

#include <string>
#include <vector>

#include "compiler/host/requests.h"

namespace ingot::compiler {

struct PrecisionChoice {
  std::vector<std::string> kept;  ///< As values of --keep.
  double error = 0;               ///< The largest on any calibration input.
};

/// For options that have calibration inputs, a narrow precision and a `max_error`. Throws UserError
/// if no choice is that accurate.
PrecisionChoice choose_within_error(const ModelOptions& options);

}  // namespace ingot::compiler
