// A product or a convolution as the matrices that a device multiplies in tiles.
#pragma once

#include <optional>
#include "compiler/ir/kernel_queries.h"

namespace ingot::compiler {

/// For each group, [m, k] times the transpose of [n, k].
struct ProductShape {
  DType dtype;
  Sym m, n, k, groups = 1;
  /// Whether the terms of both operands lie in whole, aligned runs of 16 bytes.
  bool is_aligned = false;

  double hinted_products() const;
};

/// Absent for other kernels, for batches, and where an operand's terms are not adjacent.
std::optional<ProductShape> product_shape(const Kernel& kernel);

/// Whether none of its sizes waits for a call.
bool has_fixed_sizes(const Kernel& kernel);

}  // namespace ingot::compiler
