// What `simplify_graph` will do to a node, for the passes that run before it.
#pragma once

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// Whether the node will be dropped, or replaced by factories, casts and views.
bool is_simplified_away(GraphStore& store, const Node& node);

}  // namespace ingot::compiler
