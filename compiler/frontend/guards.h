// The conditions that an archive puts on its inputs' sizes, beyond the ranges of the symbols.
#pragma once

#include "compiler/frontend/emitter.h"

namespace ingot::compiler {

/// Adds the program's guards and the ranges of its derived sizes to a signature whose inputs are
/// complete.
void import_guards(const exported::Program& program, Emitter& emitter, Signature& signature);

}  // namespace ingot::compiler
