// Reads the headers that --kernels names, and all that they include, as a C++ compiler would.
#pragma once

#include <vector>

#include "codegen/clang/kernel_declaration.h"
#include "compiler/driver/pipeline.h"

namespace ingot::compiler {

/// Throws UserError for a header that is missing, or that generated code could not include.
KernelSources find_kernel_sources(const PipelineOptions& options);

/// Throws UserError if the headers have errors.
std::vector<KernelDeclaration> read_kernel_headers(const KernelSources& sources);

}  // namespace ingot::compiler
