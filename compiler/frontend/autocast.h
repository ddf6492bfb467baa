// Makes the casts of torch.autocast explicit. The archive records only the types that result.
#pragma once

#include "compiler/frontend/emitter.h"

namespace ingot::compiler {

/// Converts the operands of a call as autocast has done, if it has, given the type of its first
/// result.
void autocast_operands(Emitter& emitter, Node& call, DType result);

}  // namespace ingot::compiler
