// Reductions and scans.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_reduction_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
