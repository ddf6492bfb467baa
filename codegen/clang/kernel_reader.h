// Finds the functions that INGOT_KERNEL marks, with Clang's libTooling.
#pragma once

#include <string>
#include <vector>

#include "codegen/clang/kernel_declaration.h"

namespace ingot::compiler {

/// False if Ingot was built without libTooling.
bool can_read_kernels();

/// Parses `source` with the flags of a compiler's command line. Throws one UserError that lists
/// every error in it, and every marked function that cannot be a kernel.
std::vector<KernelDeclaration> read_kernels(const std::string& source,
                                            std::vector<std::string> flags);

}  // namespace ingot::compiler
