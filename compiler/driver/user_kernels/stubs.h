// A header of kernels that fit a model and have yet to be written.
#pragma once

#include <set>
#include <string>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Has an overload for each way in which the model, without mutation, uses one of `operators`.
/// Empty if no kernel could take their arguments.
std::string print_kernel_stubs(Model& model, const std::set<std::string>& operators);

}  // namespace ingot::compiler
