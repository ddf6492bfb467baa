#include "codegen/cuda/tiling.h"

#include <fmt/format.h>

#include "compiler/ir/product_shape.h"

namespace ingot::compiler {

int Tiling::resident_blocks() const { return (warp_rows == 32 ? 512 : 256) / threads(); }

std::string Tiling::tile_type() const {
  return fmt::format(
      "ingot::cuda::Tile</*kRows=*/{}, /*kColumns=*/{}, /*kSlices=*/{}, /*kDepthBytes=*/{}, "
      "/*kStages=*/{}{}>",
      rows, columns, slices, depth_bytes, stages,
      warp_rows == 32 ? "" : fmt::format(", /*kWarpRows=*/{}", warp_rows));
}

Tiling choose_tiling(const Kernel& kernel) {
  const ProductShape shape = product_shape(kernel).value();
  const std::int64_t m = shape.m.hint(), n = shape.n.hint();
  Tiling tiling = m * n <= 132 * 1024 * 2 && shape.k.hint() >= 128 ? Tiling{32, 32, 8, 512, 3}
                                                                   : Tiling{64, 64, 2, 128, 4};
  tiling.dtype = shape.dtype;
  tiling.has_windows = std::holds_alternative<Convolution>(kernel);
  tiling.copy_bytes = shape.is_aligned ? 16 : 4;
  return tiling;
}

}  // namespace ingot::compiler
