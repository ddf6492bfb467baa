// The statements that check a call's arguments and give the symbols their values.
#pragma once

#include <string>

#include "codegen/interface/input_symbols.h"
#include "codegen/interface/interface.h"
#include "codegen/steps/call_symbols.h"

namespace ingot::compiler {

/// Each check returns an ingot::Error that names the argument. None looks at a tensor's data.
std::string print_input_checks(const MethodInterface& method, const InputSymbols& inputs,
                               const CallSymbols& symbols);

}  // namespace ingot::compiler
