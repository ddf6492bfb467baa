// Attention.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_attention_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
