// The steps of a method for the CPU.
#pragma once

#include "codegen/steps/step_printer.h"

namespace ingot::compiler {

StepFunctions print_cpu_steps(const StepsToPrint& method);

}  // namespace ingot::compiler
