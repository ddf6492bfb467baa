// The writes of normalizations in training mode, which their schemas do not declare.
#pragma once

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// Takes the running statistics away from each node that updates them, and adds in-place nodes that
/// do so instead.
void split_off_running_statistics(GraphStore& store, Graph& graph);

}  // namespace ingot::compiler
