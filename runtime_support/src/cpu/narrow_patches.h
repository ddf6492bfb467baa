// Presents the patches of a convolution's input as the rows of a product with narrow weights.
#ifndef INGOT_SRC_CPU_NARROW_PATCHES_H
#define INGOT_SRC_CPU_NARROW_PATCHES_H

#include "cpu/narrow_product.h"

namespace ingot::INGOT_ABI {

/// A run has at least one element, and a line at most four depths. for_each_patch keeps two lists
/// of runs in its request's workspace.
constexpr Index kMaxRowRuns = 4 * kPassLines;
static_assert(2 * kMaxRowRuns * sizeof(RowRun) <= kNarrowWorkspaceBytes);

/// The product that has a batch for each group and a row for each output pixel.
NarrowProduct product_of(const NarrowConvolution& convolution);

/// Whether it is a 3x3 convolution of a plane, with stride 1, that allows Winograd's algorithm and
/// has enough channels for it.
bool suits_narrow_winograd(const NarrowConvolution& convolution);

/// Consecutive rows of that product whose runs are the same, but for where they lie.
struct Patches {
  Index first_row, rows;  ///< Counted from the first of the request.
  /// The element of the input from which the first row's offsets count, and the way to the next.
  Index origin, step;
  RowRuns runs;
};

/// Visits the rows that `request` asks for, in order. The input is not read here.
void for_each_patch(const NarrowConvolution& convolution, const PackRequest& request,
                    FunctionRef<void(const Patches&)> visit);

void run_narrow_convolution(Context& context, const NarrowFormat& format,
                            const NarrowConvolution& convolution, Epilogue epilogue);

}  // namespace ingot::INGOT_ABI

#endif
