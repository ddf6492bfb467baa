// The ES module over a model's C interface in WebAssembly, and its TypeScript types.
#pragma once

#include <string>

#include "codegen/interface/interface.h"

namespace ingot::compiler {

std::string print_js_module(const Interface& interface, bool embeds_weights);
std::string print_js_types(const Interface& interface);
/// The C++ that the module calls besides the C interface.
std::string print_js_definitions(const Interface& interface);

}  // namespace ingot::compiler
