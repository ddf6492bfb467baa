// The tiles in which a generated kernel takes a product: see ingot/cuda/tiled_product.h.
#pragma once

#include <string>

#include "compiler/ir/kernel_queries.h"

namespace ingot::compiler {

struct ProductTiling {
  int rows, columns;
  DType dtype;
  bool has_windows;
  int copy_bytes;

  std::string tile_type() const;
};

/// For the sizes at export. `kernel` has a ProductShape.
ProductTiling choose_tiling(const Kernel& kernel);

}  // namespace ingot::compiler
