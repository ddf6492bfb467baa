// Decides which loops, and which parts of their bodies, are printed as explicit vectors.
#pragma once

#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Whether the value is an index that counts along `axis`, as a float32 that holds it exactly.
bool is_position(Expr value, Symbol axis);

/// What the lanes hold in a loop that stores or sums `dtype`: float32 or float64.
DType real_of_lanes(DType dtype);

/// Whether the node itself, which varies along `axis`, has a vector form. Vectors hold bool or
/// `real`, and those of float32 bytes too; such a node without a form is computed lane by lane.
bool has_vector_form(Expr value, Symbol axis, DType real);

bool should_vectorize(const std::vector<Store>& stores, Symbol axis,
                      const std::vector<Expr>& at_hand = {});
/// Along its innermost axis.
bool should_vectorize_reduction(Expr reduction);

/// The loads that are adjacent along the loop's last axis but one, if it pays to transpose squares
/// of them in registers. They are then `at_hand` for should_vectorize.
std::vector<Expr> transposed_loads(const Loop& loop);

/// Whether the value is a part of a complex64 in memory.
bool is_complex_part(Expr value);

/// Whether the value is a short reduction along rows, of which each step of `axis` has another.
bool is_row_reduction(Expr value, Symbol axis);

/// What a store of vectors is given for `value`: the floats that it converts itself, or two parts.
std::vector<Expr> stored_parts(Expr value, Symbol axis);

}  // namespace ingot::compiler
