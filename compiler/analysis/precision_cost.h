// What `ingot verify` does for a reduced precision, whose results cannot match libtorch's.
#pragma once

#include "compiler/analysis/verification.h"

namespace ingot::compiler {

/// Prints the error of each result, then the layers that cause most of it. Throws UserError after
/// that if an error is beyond the tolerance. Does nothing, and returns false, if no layer is
/// narrow.
bool report_precision_cost(const ModelOptions& model, const CallOptions& calls,
                           const VerifyOptions& options);

}  // namespace ingot::compiler
