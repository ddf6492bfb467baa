// C++ text as lines.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::compiler {

/// Without their ends. They point into the text that they came from.
using Lines = std::span<const std::string_view>;

std::vector<std::string_view> split_lines(std::string_view text);
std::string join_lines(Lines lines);

/// The name of the line's preprocessor directive, such as "ifdef", or nothing.
std::string_view directive_of(std::string_view line);

/// What follows the name of the directive, up to a space or a parenthesis.
std::string_view macro_of(std::string_view line);

/// The file that the line includes, without quotes or brackets, or nothing.
std::string_view included_name(std::string_view line);

/// 1 if the line opens an #if, -1 if it closes one, and otherwise 0.
int nesting_change(std::string_view line);

/// The line without its `//` comment and the spaces before that.
std::string_view code_of(std::string_view line);

/// A blank line, and a comment that marks where the copy of a file starts.
std::string title(std::string_view file_name);

}  // namespace ingot::compiler
