// Looks for an access that leaves its buffer.
#pragma once

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Throws InternalError if it finds an iteration of a step that, at the sizes of export, reads or
/// writes out of bounds. Rules trust their operands to fit each other, as they do in any graph that
/// PyTorch records, so this is where a damaged graph shows.
void verify_bounds(const Program& program);

}  // namespace ingot::compiler
