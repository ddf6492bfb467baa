// Finds out which operators one of PyTorch's composite operators calls.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

struct Decomposition {
  /// They may write in place and make views, and their values have the layouts of eager PyTorch.
  std::vector<Node*> nodes;
  /// What each result of the decomposed node is; null where that is.
  std::vector<Value*> results;
};

/// The calls that the node's operator makes itself; those may be composite in turn. The node must
/// have its recorded layouts, and is left as it is. Empty if the operator has no composite kernel,
/// if a size is symbolic, or if the calls might depend on the operands' elements.
std::optional<Decomposition> decompose(GraphStore& store, const Node& node);

}  // namespace ingot::compiler
