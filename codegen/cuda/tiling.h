// The tiles in which a generated kernel takes a product: see ingot/cuda/tiled_product.h.
#pragma once

#include <string>

#include "compiler/ir/kernel_queries.h"

namespace ingot::compiler {

struct Tiling {
  int rows, columns, slices, depth_bytes, stages, warp_rows = 32;
  DType dtype = DType::kFloat32;
  bool has_windows = false;
  int copy_bytes = 16;

  int threads() const { return rows / warp_rows * columns * slices; }
  /// How many blocks the registers of a multiprocessor are to hold.
  int resident_blocks() const;
  std::string tile_type() const;
};

/// For the sizes at export. `kernel` has a ProductShape.
Tiling choose_tiling(const Kernel& kernel);

}  // namespace ingot::compiler
