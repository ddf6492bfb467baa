// Tensor subclasses that wrap plain tensors, as torchao's quantized weights do.
#pragma once

#include "compiler/frontend/exported.h"

namespace ingot::compiler {

/// Makes each inner tensor that the graph takes out of a stored subclass a stored tensor of its
/// own, named after the attribute, as in "fc.weight.qdata". Export has traced what the subclass
/// does with those, so nothing else of it is needed.
void unwrap_subclasses(exported::Program& program);

}  // namespace ingot::compiler
