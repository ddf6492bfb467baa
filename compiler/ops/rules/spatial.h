// What the families of rules over images and volumes share.
#pragma once

#include <string_view>

#include "compiler/ops/rules.h"

namespace ingot::compiler {

/// The N of an operator whose name has "Nd" in it, such as "max_pool2d_with_indices".
int spatial_rank(const Operator& op);
/// An argument with a value for each spatial dimension. One value stands for all.
Shape spatial_sizes(const Operator& op, std::string_view argument, int rank);
inline Sym clamp(Sym value, Sym low, Sym high) { return min(max(value, low), high); }

void add_pooling_rules(Rules& rules);
void add_padding_rules(Rules& rules);

}  // namespace ingot::compiler
