// Decides which loops, and which parts of their bodies, are printed as explicit vectors.
#pragma once

#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Whether the value is an index that counts along `axis`, as a float32 that holds it exactly.
bool is_position(Expr value, Symbol axis);

/// Whether the node itself, which varies along `axis`, has a vector form. Vectors hold float32 or
/// bool; a node of those types without a vector form is computed lane by lane.
bool has_vector_form(Expr value, Symbol axis);

bool should_vectorize(const std::vector<Store>& stores, Symbol axis);
/// Along its innermost axis.
bool should_vectorize_reduction(Expr reduction);

}  // namespace ingot::compiler
