// A method's signature in words, for the comments of headers.
#pragma once

#include <string>
#include <vector>

#include "codegen/interface/input_symbols.h"

namespace ingot::compiler {

/// What a caller may pass or will get, as in "float32[1 to 8, 16]". `number` is the port's among
/// the inputs, or -1 for an output.
std::string describe_port(const InputSymbols& inputs, const Port& port, int number);

/// The guards that can fail, as Python conditions.
std::vector<std::string> describe_guards(const InputSymbols& inputs, const Signature& signature);

}  // namespace ingot::compiler
