// The source file through which the commands call a generated model: see <ingot/harness.h>.
#pragma once

#include <string>

#include "codegen/interface.h"

namespace ingot::compiler {

std::string print_harness(const Interface& interface);

}  // namespace ingot::compiler
