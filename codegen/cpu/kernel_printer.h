// A loop or a call of the support library, as the text of one function for every instruction set.
#pragma once

#include "codegen/kernels/kernel_function.h"

namespace ingot::compiler {

/// `step` is a Loop or a Call. The function takes an `ingot::Context&` first, and belongs in
/// namespace ingot::INGOT_TARGET_NAMESPACE. It takes the symbols in `wide` as int64.
KernelFunction print_kernel(const Step& step, const SymbolSet& wide);

}  // namespace ingot::compiler
