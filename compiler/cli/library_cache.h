// Builds generated source into a shared library for this machine, once for each content.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "codegen/generate.h"
#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

/// The library exports the C interface. Any number of processes may ask at once. Throws
/// UserError if there is no compiler or it fails. `libtorch_flags` is empty unless the source
/// calls libtorch.
std::filesystem::path cached_library(Target target, const GeneratedSource& source,
                                     const std::string& name,
                                     const std::vector<std::string>& libtorch_flags,
                                     const KernelSources& kernels);

/// The words of CXX, as in "ccache g++ -g", or the default compiler.
std::vector<std::string> compiler_command();
/// The folder that has this executable's bin/, in a build tree or an installation.
std::filesystem::path installation_prefix();

}  // namespace ingot::compiler
