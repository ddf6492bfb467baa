// Tells whether a model was exported without `eval()`.
#pragma once

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// Whether the node drops elements at random or updates running statistics.
bool shows_training_mode(const Node& node);

}  // namespace ingot::compiler
