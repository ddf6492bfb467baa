// Recurrent layers.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_recurrent_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
