// Operators whose indices are data.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_indexing_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
