// Puts the arguments of a call in the order and form of the operator's schema.
#pragma once

#include <vector>

#include "compiler/aten/schema.h"

namespace ingot::compiler {

/// The parameter that the argument at `position` is for, or null. An empty name is positional.
const Parameter* parameter_for(const Schema& schema, const std::string& name, std::size_t position);

/// Fills in defaults, and gives numbers and lists the types that the schema declares. Throws
/// UserError for a call that does not fit.
std::vector<NamedArgument> bind_arguments(const Schema& schema, std::vector<NamedArgument> given);

}  // namespace ingot::compiler
