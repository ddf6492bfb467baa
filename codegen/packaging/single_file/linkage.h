// What support code defines and calls, and the edits that let many copies of it link together.
//
// These read only code that clang-format has laid out, where whatever is declared in a namespace
// starts in the first column.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "codegen/packaging/single_file/lines.h"

namespace ingot::compiler {

/// The names of the functions that a source defines for other files.
std::set<std::string_view> exported_functions(Lines source);

/// The names that are called in the bodies of functions, and some keywords.
std::set<std::string_view> called_functions(Lines lines);

/// Marks each of a source's exported definitions as one of many equal ones.
std::string with_shared_linkage(std::string_view source);

/// Moves all that is in Ingot's namespaces into unnamed ones.
std::string with_internal_linkage(std::string_view text);

}  // namespace ingot::compiler
