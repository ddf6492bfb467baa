// A model's C interface: NAME_c.h, and the definitions that end the model's source.
#pragma once

#include <string>

#include "codegen/interface/interface.h"

namespace ingot::compiler {

/// What the C functions of the model `name` start with, as in "encoder_".
std::string c_prefix_for(const std::string& name);

std::string print_c_header(const Interface& interface, bool embeds_weights);
std::string print_c_definitions(const Interface& interface, bool embeds_weights);

}  // namespace ingot::compiler
