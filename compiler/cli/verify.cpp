// `ingot verify`.
#include "compiler/analysis/precision_cost.h"
#include "compiler/cli/commands.h"

namespace ingot::compiler {

void verify_command(const ModelOptions& model, const CallOptions& calls,
                    const VerifyOptions& options) {
  if (report_precision_cost(model, calls, options)) return;
  verify_against_libtorch(model, calls, options.tolerance.value_or(1e-4));
}

}  // namespace ingot::compiler
