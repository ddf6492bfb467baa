// Presents the patches of a convolution's input as the rows of a product with narrow weights.
#ifndef INGOT_SRC_CPU_NARROW_PATCHES_H
#define INGOT_SRC_CPU_NARROW_PATCHES_H

#include "cpu/narrow_product.h"

namespace ingot::INGOT_ABI {

/// The product that has a batch for each group and a row for each output pixel.
NarrowProduct product_of(const NarrowConvolution& convolution);

/// Calls `visit(row, origin, runs)` for each row that `request` asks of that product, counted from
/// its first. The runs' offsets count from element `origin` of the input, which is not read here.
void for_each_patch(const NarrowConvolution& convolution, const PackRequest& request,
                    FunctionRef<void(Index row, Index origin, RowRuns runs)> visit);

void run_narrow_convolution(Context& context, const NarrowFormat& format,
                            const NarrowConvolution& convolution, Epilogue epilogue);

}  // namespace ingot::INGOT_ABI

#endif
