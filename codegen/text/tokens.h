// C++ text as tokens, however it is laid out.
#pragma once

#include <string_view>
#include <vector>

namespace ingot::compiler {

/// Names, numbers, literals and single marks. They point into `text`. Comments and preprocessor
/// directives are left out.
std::vector<std::string_view> tokens_of(std::string_view text);

/// Whether the token is a name or a keyword.
bool is_word(std::string_view token);

}  // namespace ingot::compiler
