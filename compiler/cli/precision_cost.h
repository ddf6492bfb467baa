// What `ingot verify` does for a reduced precision, whose results cannot match libtorch's.
#pragma once

#include "compiler/cli/commands/commands.h"

namespace ingot::compiler {

/// Whether the options ask for a narrow precision, for all layers or for some.
bool reduces_precision(const PipelineOptions& options);

/// Prints the error of each result, then the layers that cause most of it. Throws UserError after
/// that if an error is beyond the tolerance.
void report_precision_cost(const ModelOptions& model, CallOptions calls,
                           const VerifyOptions& options);

}  // namespace ingot::compiler
