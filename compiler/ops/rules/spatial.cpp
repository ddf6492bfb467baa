// Pooling, padding and resampling.
#include "compiler/ops/rules.h"

namespace ingot::compiler {

void add_spatial_rules(Rules& /*rules*/) {}

}  // namespace ingot::compiler
