// The generated source file.
#pragma once

#include <string>

#include "codegen/interface/interface.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

std::string print_source(const Plan& plan, const Interface& interface, bool announces_steps);

}  // namespace ingot::compiler
