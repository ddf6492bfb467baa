// Writes the gradient of a convolution's input as a convolution, whose weight can then be folded.
#pragma once

#include "compiler/passes/graph/graph_builder.h"

namespace ingot::compiler {

/// Appends what computes the first result of a `convolution_backward`, and then the rest of it.
void split_input_gradient(GraphBuilder& builder, const Node& node);

}  // namespace ingot::compiler
