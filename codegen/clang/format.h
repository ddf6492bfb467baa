// The last polish of generated text.
#pragma once

#include <string>

namespace ingot::compiler {

/// Breaks long lines and evens out the spacing. A build without libFormat returns `code` as it is.
std::string format_cpp(const std::string& code);

}  // namespace ingot::compiler
