// Fits a compiled model's narrow weights and fixed scales to real inputs.
#pragma once

#include "compiler/host/requests.h"

namespace ingot::compiler {

/// Does nothing unless the options have calibration inputs. It changes values, never the plan, and
/// so may follow a checkpoint.
void calibrate(Compilation& compilation, const ModelOptions& options);

}  // namespace ingot::compiler
