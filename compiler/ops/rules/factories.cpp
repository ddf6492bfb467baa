// Operators that make tensors from sizes and numbers.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_factory_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
