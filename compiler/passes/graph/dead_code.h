// Removes the nodes that nothing needs.
#pragma once

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Keeps what outputs and mutations depend on, nodes with effects, and nodes that introduce a
/// symbol which any of those uses. The method must be pure.
void remove_dead_code(Method& method);

}  // namespace ingot::compiler
