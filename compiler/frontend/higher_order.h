// Imports the operators that take subgraphs or other operators.
#pragma once

#include "compiler/frontend/scope.h"

namespace ingot::compiler {

/// Control flow becomes Ingot's own operators, and wrappers are inlined. False for any other node.
bool import_higher_order(Scope& scope, const exported::Node& node);

}  // namespace ingot::compiler
