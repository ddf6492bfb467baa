// Sorted rows and searches in them, by the kernels of ingot/sort.h.
#pragma once

#include "compiler/operators/table.h"

namespace ingot::compiler {

struct Sorted {
  Tensor values;
  Tensor order;  ///< Where each value was.
};

/// Sorts along the last dimension, with NaN as the greatest value. Equal values keep their order.
Sorted sort_rows(Builder& build, const Tensor& tensor, bool descending = false);
/// Sorts the rows of a matrix among themselves. `order` has one dimension.
Sorted sort_records(Builder& build, const Tensor& matrix);
/// As `searchsorted`. Both tensors have one type, and `boundaries` has one dimension or else the
/// leading sizes of `values`.
Tensor search_rows(Builder& build, const Tensor& boundaries, const Tensor& values, bool right);

}  // namespace ingot::compiler
