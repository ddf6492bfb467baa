// What the families of rules over images and volumes share.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/operators/table.h"

namespace ingot::compiler {

/// The N of an operator whose name has "Nd" in it, such as "max_pool2d_with_indices".
int spatial_rank(const Operator& op);
/// An argument with a value for each spatial dimension. One value stands for all.
Shape spatial_sizes(const Operator& op, std::string_view argument, int rank);
inline bool is_backward(const Operator& op) { return op.name().ends_with("_backward"); }
inline Sym clamp(Sym value, Sym low, Sym high) { return min(max(value, low), high); }

/// The two pieces of the cubic convolution kernel: for distances up to 1, and from 1 to 2.
Expr near_cubic(Expr distance, double sharpness);
Expr far_cubic(Expr distance, double sharpness);

struct Tap {
  int offset;
  Expr weight;
};

/// The taps of linear or cubic interpolation at `fraction` of the way from element 0 to element 1.
std::vector<Tap> taps_around(Expr fraction, bool is_cubic);
/// The derivatives of their weights by the fraction.
std::vector<Tap> slopes_around(Expr fraction, bool is_cubic);

/// An element that takes part in a sample. The position is -1 for a zero outside the input.
struct Sample {
  Expr position, weight;
};

/// The weighted sum over every combination of one sample for each dimension after `index`.
Expr blend(const Tensor& input, const Indices& index, const std::vector<std::vector<Sample>>& axes);

}  // namespace ingot::compiler
