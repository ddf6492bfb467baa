// Operators that compute each element from the elements at the same place.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_pointwise_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
