// The most memory that a method can need, as a constant of the generated header.
#pragma once

#include <string>

#include "codegen/text/identifiers.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// Defines kForwardMemory for a method `forward`, with a name claimed from `names`. Empty unless
/// every size that the method's memory depends on has a bound.
std::string print_memory_constant(const Plan& plan, std::size_t method,
                                  const std::string& method_name, NameScope& names);

}  // namespace ingot::compiler
