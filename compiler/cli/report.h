// What a compilation made, for people and for programs.
#pragma once

#include <string>

#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

/// The signatures, the sizes of memory and whether libtorch is needed.
std::string summary_text(const Compilation& compilation);
/// Adds the details of memory, the arithmetic, and each operator's dispatch.
std::string inspection_text(const Compilation& compilation);
std::string inspection_json(const Compilation& compilation);

}  // namespace ingot::compiler
