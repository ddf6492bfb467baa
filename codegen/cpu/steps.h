// The steps of a method for the CPU.
#pragma once

#include "codegen/step_printer.h"

namespace ingot::compiler {

StepFunctions print_cpu_steps(const StepsToPrint& method);

}  // namespace ingot::compiler
