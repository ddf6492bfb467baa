// Matrix products of operands as they lie in memory, in float32 or float64. They need no scratch.
#ifndef INGOT_REAL_PRODUCT_H
#define INGOT_REAL_PRODUCT_H

#include <ingot/cpu/context.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// c = a b, for each of `outer_batches * inner_batches` matrices [m, k] and [k, n].
template <typename Real>
struct RealProduct {
  Index m = 0, n = 0, k = 0;
  Index outer_batches = 1, inner_batches = 1;
  const Real* a = nullptr;
  Index a_row_stride = 0, a_column_stride = 0, a_outer_stride = 0, a_inner_stride = 0;
  const Real* b = nullptr;
  Index b_row_stride = 0, b_column_stride = 0, b_outer_stride = 0, b_inner_stride = 0;
  Real* c = nullptr;  ///< Its columns are adjacent, and each matrix's rows follow the last one's.
  Index c_row_stride = 0;
  bool subtracts = false;  ///< For c -= a b.
};

void real_product(Context& context, const RealProduct<float>& arguments);
void real_product(Context& context, const RealProduct<double>& arguments);

}  // namespace ingot::INGOT_ABI

#endif
