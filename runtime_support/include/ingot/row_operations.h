// Orthogonal transformations of real rows, with vectors. See reflections.h for what they serve.
#ifndef INGOT_ROW_OPERATIONS_H
#define INGOT_ROW_OPERATIONS_H

#include <ingot/cpu/context.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

template <typename T>
struct MatrixRows {
  T* start;
  Index stride, count, length;

  /// Without the rows before `row`, and the elements before `element`.
  MatrixRows from(Index row, Index element) const {
    return {start + row * stride + element, stride, count - row, length - element};
  }
};

/// The product of I - scales[k] v v* over the vectors v. Vector k starts at its element k.
template <typename T>
struct Reflections {
  const T* vectors;
  Index stride;
  const T* scales;
  Index count;
  bool is_adjoint;
};

namespace linear_algebra {

/// Multiplies each row, as a vector, by the reflections.
void reflect_rows(Context& context, const Reflections<float>& by, const MatrixRows<float>& rows);
void reflect_rows(Context& context, const Reflections<double>& by, const MatrixRows<double>& rows);

/// The same for one reflection and each vector that has an element in every row.
void reflect_across_rows(Context& context, const float* v, float scale,
                         const MatrixRows<float>& rows);
void reflect_across_rows(Context& context, const double* v, double scale,
                         const MatrixRows<double>& rows);

/// Turns each row x and the next one y into c x + s y and c y - s x, from the top down. `turns` has
/// the c and the s of each.
void rotate_rows(Context& context, const double* turns, const MatrixRows<float>& rows);
void rotate_rows(Context& context, const double* turns, const MatrixRows<double>& rows);

}  // namespace linear_algebra
}  // namespace ingot::INGOT_ABI

#endif
