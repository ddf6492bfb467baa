// The rule of last resort, which leaves an operator to libtorch at run time.
#pragma once

#include "compiler/aten/schema.h"
#include "compiler/lowering/rule.h"

namespace ingot::compiler {

/// Declines only if an argument or a result has a type that generated code cannot hold.
Results call_libtorch(Operator& op, const Schema& schema);

}  // namespace ingot::compiler
