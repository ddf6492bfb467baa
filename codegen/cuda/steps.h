// The steps of a method for CUDA.
#pragma once

#include "codegen/steps/step_printer.h"

namespace ingot::compiler {

StepFunctions print_cuda_steps(const StepsToPrint& method);

}  // namespace ingot::compiler
