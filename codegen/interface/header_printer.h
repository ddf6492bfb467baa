// The generated header.
#pragma once

#include <string>

#include "codegen/interface/interface.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

std::string print_header(const Plan& plan, const Interface& interface, bool embeds_weights);

}  // namespace ingot::compiler
