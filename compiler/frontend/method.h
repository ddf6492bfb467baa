// Imports one exported program as a method of a model.
#pragma once

#include "compiler/frontend/package.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Fills in `method`, and adds the stored tensors that it uses to `model`.
void import_method(const exported::Program& program, TensorStore& tensors, Model& model,
                   Method& method, bool may_have_merged_inputs);

}  // namespace ingot::compiler
