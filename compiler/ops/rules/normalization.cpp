// Normalization layers and softmax.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_normalization_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
