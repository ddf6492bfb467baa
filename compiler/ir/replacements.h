// Puts some values of a method in the place of others.
#pragma once

#include <map>

#include "compiler/ir/model.h"

namespace ingot::compiler {

using Replacements = std::map<const Value*, Value*>;

/// In its inputs, operands, outputs and mutations, and in those of its regions.
void replace_values(Method& method, const Replacements& replacements);

}  // namespace ingot::compiler
