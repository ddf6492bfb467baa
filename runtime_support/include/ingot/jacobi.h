// The functions of decompositions.h for many small, square, real matrices, one in each lane.
#ifndef INGOT_JACOBI_H
#define INGOT_JACOBI_H

#include <ingot/small_matrices.h>

namespace ingot::INGOT_ABI {

/// Finds a = p' diag(values) q. The rows of p and q are orthonormal.
template <typename Real>
struct Jacobi {
  Index matrices, size;
  /// If so, q is p and is not written, and the values rise. Otherwise they fall and are not
  /// negative.
  bool is_symmetric;
  const Real* a;
  Real* values;
  Real *p, *q;  ///< Neither is written if `p` is null.
};

void rotate_to_diagonal(Context& context, const Jacobi<float>& arguments);
void rotate_to_diagonal(Context& context, const Jacobi<double>& arguments);

}  // namespace ingot::INGOT_ABI

#endif
