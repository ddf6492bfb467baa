// Calls an operator on made-up tensors, to learn the layouts of its results.
#pragma once

#include <ATen/core/Tensor.h>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// With the value's layout when the symbols take `values`, or else their hints.
at::Tensor example_tensor(const Value& value, int fill, const Substitution& values = {});

/// The node's results come with the sizes that they have at the hints. This calls it at other sizes
/// too, and gives each dimension a simple formula that fits both, or else a new symbol.
void guess_shapes(Node& node, int fill);

}  // namespace ingot::compiler
