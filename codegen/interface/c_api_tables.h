// The constant data through which a C interface describes its signatures: see <ingot/c_types.h>.
#pragma once

#include <string>
#include <vector>

#include "codegen/interface/interface.h"

namespace ingot::compiler {

/// The numbers of the ports that are not kAbsent. These are a C call's inputs or outputs.
std::vector<int> present_ports(const std::vector<Port>& ports);

/// Defines `kMethods`, an array of ingot_method_info, and all that it points at.
std::string print_c_tables(const Interface& interface);

}  // namespace ingot::compiler
