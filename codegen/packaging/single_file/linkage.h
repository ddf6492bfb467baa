// What support code defines and calls, and the edits that let many copies of it link together.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace ingot::compiler {

/// The names of the functions that a source defines for other files.
std::set<std::string> exported_functions(std::string_view source);

/// The names that are called in the bodies of functions and classes, and some keywords.
std::set<std::string> called_functions(std::string_view source);

/// Marks each of a source's exported definitions as one of many equal ones.
std::string with_shared_linkage(std::string_view source);

/// Moves all that is in Ingot's namespaces into unnamed ones.
std::string with_internal_linkage(std::string_view source);

}  // namespace ingot::compiler
