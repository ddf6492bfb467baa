// Writes a weights file, one entry at a time.
#pragma once

#include <cstdint>
#include <filesystem>

#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

/// Returns the file's checksum.
std::uint64_t write_weights(const Compilation& compilation, const std::filesystem::path& path);

}  // namespace ingot::compiler
