// What a compilation made, for people and for programs.
#pragma once

#include <set>
#include <string>

#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

/// The signatures, the sizes of memory and whether libtorch is needed.
std::string summary_text(const Compilation& compilation);
/// Adds the details of memory, the arithmetic, and each operator's dispatch.
std::string inspection_text(const Compilation& compilation);
std::string inspection_json(const Compilation& compilation);
/// For a model that does not compile until these operators have kernels.
std::string stubs_json(const std::set<std::string>& operators, const std::string& stubs);

}  // namespace ingot::compiler
