// Cumulative sums and products of floats.
#ifndef INGOT_RUNNING_TOTAL_H
#define INGOT_RUNNING_TOTAL_H

#include <ingot/cpu/context.h>

namespace ingot::INGOT_ABI {

/// Along the middle dimension of a dense [outer, length, inner] tensor. Each total is carried in
/// float64, in order, as PyTorch's is.
void running_total(Context& context, const float* input, float* output, Index outer, Index length,
                   Index inner, bool is_product);

}  // namespace ingot::INGOT_ABI

#endif
