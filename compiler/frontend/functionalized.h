// Imports auto_functionalized and auto_functionalized_v2, which run a custom operator that writes
// on copies of its operands.
#pragma once

#include "compiler/frontend/scope.h"

namespace ingot::compiler {

/// Emits the copies and a call that writes to them. An operator without a schema cannot be seen to
/// write, so the new values follow its own results instead.
void import_auto_functionalized(Scope& scope, const exported::Node& node);

}  // namespace ingot::compiler
