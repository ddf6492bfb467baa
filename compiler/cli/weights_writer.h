// Writes a weights file, one entry at a time.
#pragma once

#include <filesystem>

#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

void write_weights(const Compilation& compilation, const std::filesystem::path& path);

}  // namespace ingot::compiler
