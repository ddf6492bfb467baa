// Finds out which operators libtorch calls for a composite operator, or for a forward derivative.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

struct Decomposition {
  /// They may write in place and make views, and their values have the layouts of eager PyTorch.
  std::vector<Node*> nodes;
  /// What each result of the decomposed node is; null where that is.
  std::vector<Value*> results;
};

/// libtorch derives no symbolic shapes, so the node's rule has to. The results come with guesses,
/// which this corrects. It leaves their strides empty, unless they are views of the first operand.
/// False if no rule takes the node.
using DeriveLayouts = std::function<bool(Node&)>;

/// The calls that the node's operator makes itself; those may be composite in turn. The node must
/// have its recorded layouts, and is left as it is. A branch on a symbolic size becomes an
/// assertion. Empty if the operator has no composite kernel, if that needs the number behind a
/// symbol, or if the calls might depend on the operands' elements.
std::optional<Decomposition> decompose(GraphStore& store, const Node& node,
                                       const DeriveLayouts& derive);

using Tangents = std::unordered_map<const Value*, Value*>;

/// The calls that compute the node's results and their tangents, by autograd's formulas. It adds
/// those to `tangents`, with any new ones of the operands. An operand without a tangent gets an
/// `_efficientzerotensor` where a formula needs one.
std::optional<Decomposition> differentiate(GraphStore& store, const Node& node, Tangents& tangents,
                                           const DeriveLayouts& derive);

}  // namespace ingot::compiler
