// Operators that only pick and arrange elements.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_view_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
