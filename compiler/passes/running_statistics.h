// The writes of normalizations in training mode, which their schemas do not declare.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// Takes the running statistics away from a node that updates them, and returns in-place nodes that
/// do so instead. For any other node it returns nothing.
std::vector<Node*> split_off_running_statistics(GraphStore& store, Node& node);

}  // namespace ingot::compiler
