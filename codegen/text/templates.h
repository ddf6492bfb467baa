// The fixed text of generated files: the files of templates/, embedded at build time.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ingot::compiler {

using Substitutions = std::map<std::string, std::string, std::less<>>;

/// The text of templates/`name`.in with each @key@ replaced. A key alone on its line stands for
/// whole lines, which take its indentation; there may be none.
std::string fill_template(std::string_view name, const Substitutions& values);

/// Puts `spaces` before each line that is not empty.
std::string indented(std::string_view lines, int spaces = 2);

/// `if (condition) return result;`, with braces unless it is short.
std::string return_if(std::string_view condition, std::string_view result);

}  // namespace ingot::compiler
