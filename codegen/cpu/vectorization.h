// Decides which loops, and which parts of their bodies, are printed as explicit vectors.
#pragma once

#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

inline bool is_byte(DType dtype) { return is_integer(dtype) && size_of(dtype) == 1; }

/// Whether the value is an index that counts along `axis`, as a float32 that holds it exactly.
bool is_position(Expr value, Symbol axis);

/// What the lanes hold in a loop that stores or sums `dtype`: float32 or float64.
DType real_of_lanes(DType dtype);

/// Whether the node itself, which varies along `axis`, has a vector form. Vectors hold bool or
/// `real`, and those of float32 bytes too; such a node without a form is computed lane by lane.
bool has_vector_form(Expr value, Symbol axis, DType real);

bool should_vectorize(const std::vector<Store>& stores, Symbol axis);
/// Along its innermost axis.
bool should_vectorize_reduction(Expr reduction);

}  // namespace ingot::compiler
