// Where a narrow layer is at least as fast as a float32 one. One weights file serves every CPU, so
// it has to be that on each.
#pragma once

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// For [m, k] by [k, n], whose rows are rounded or copied in each call.
bool repays_narrow_product(Precision precision, Sym m, Sym k, Sym n);

/// For a convolution that float32 would give to Winograd's algorithm.
bool repays_narrow_winograd(Precision precision, Sym inputs, Sym outputs);

/// For a convolution of bytes. `filters` is in PyTorch's order, and `pixels` counts those of one
/// result.
bool repays_fixed_scales(const Shape& filters, std::int64_t groups, Sym pixels, bool saves_memory);

/// Where memory counts and time does not: whether a weight for sums of `k` terms gets smaller.
bool shrinks_weight(Precision precision, Sym k);

}  // namespace ingot::compiler
