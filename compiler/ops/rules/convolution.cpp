// Convolutions.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_convolution_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
