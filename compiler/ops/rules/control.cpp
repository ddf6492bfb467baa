// Control flow.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_control_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
