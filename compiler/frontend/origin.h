// Finds the user's module and line in a node's metadata.
#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// The innermost module, and the innermost frame that is not PyTorch's own.
Origin origin_of(std::string_view stack_trace, std::string_view module_stack);

}  // namespace ingot::compiler
