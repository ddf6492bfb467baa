// Matrix products.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_matmul_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
