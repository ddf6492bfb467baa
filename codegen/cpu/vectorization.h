// Decides which loops, and which parts of their bodies, are printed as explicit vectors.
#pragma once

#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

inline bool is_byte(DType dtype) { return is_integer(dtype) && size_of(dtype) == 1; }

/// Whether the value is an index that counts along `axis`, as a float32 that holds it exactly.
bool is_position(Expr value, Symbol axis);

/// Whether the node itself, which varies along `axis`, has a vector form. Vectors hold bool,
/// float32 or bytes as floats; a node of those types without one is computed lane by lane.
bool has_vector_form(Expr value, Symbol axis);

bool should_vectorize(const std::vector<Store>& stores, Symbol axis);
/// Along its innermost axis.
bool should_vectorize_reduction(Expr reduction);

}  // namespace ingot::compiler
