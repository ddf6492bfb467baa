// Builds generated source into a shared library for this machine, once for each content.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "codegen/packaging/generate.h"
#include "compiler/driver/pipeline.h"

namespace ingot::compiler {

/// The library exports the C interface. Any number of processes may ask at once. Throws
/// UserError if there is no compiler or it fails. `libtorch_flags` is empty unless the source
/// calls libtorch.
std::filesystem::path cached_library(const Target& target, const GeneratedSource& source,
                                     const std::string& name,
                                     const std::vector<std::string>& libtorch_flags,
                                     const KernelSources& kernels);

}  // namespace ingot::compiler
