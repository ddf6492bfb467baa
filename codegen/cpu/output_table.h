// What a call needs to know of its outputs to write them where its caller says.
#pragma once

#include <string>

#include "codegen/steps/call_symbols.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// A braced list with an ingot::OutputNeeds for each tensor that the method returns.
std::string print_output_table(const Function& function, const MemoryPlan& memory,
                               const CallSymbols& symbols);

}  // namespace ingot::compiler
