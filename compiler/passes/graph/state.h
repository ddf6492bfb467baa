// Tells the signatures and the model which tensors the methods change.
#pragma once

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Sets the ports' `is_mutated` and the model's `state` from the methods' `mutations`. Throws
/// UserError if a piece of state shares memory with another stored tensor.
void declare_state(Model& model);

}  // namespace ingot::compiler
