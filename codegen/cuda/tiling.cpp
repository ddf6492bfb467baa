#include "codegen/cuda/tiling.h"

#include <fmt/format.h>
#include <ingot/cuda/tile_costs.h>

#include <algorithm>

#include "compiler/ir/product_shape.h"

namespace ingot::compiler {

std::string ProductTiling::tile_type() const {
  return fmt::format("ingot::cuda::Tile</*kRows=*/{}, /*kColumns=*/{}>", rows, columns);
}

ProductTiling choose_tiling(const Kernel& kernel) {
  // Those of an H100.
  constexpr Index kMultiprocessors = 132;
  // Models are exported with small examples. A tile that suits this many rows suits most others.
  constexpr Index kUsualRows = 512;
  const ProductShape shape = product_shape(kernel).value();
  const Index rows =
      std::clamp(kUsualRows, shape.m.hint(), std::max(shape.m.range().max, shape.m.hint()));
  const auto time = [&](const cuda::TileCost& cost) {
    const Index tiles = ingot::ceil_div(rows, cost.rows) *
                        ingot::ceil_div(shape.n.hint(), cost.columns) * shape.groups.hint();
    const Index steps = ingot::ceil_div(shape.k.hint() * size_of(shape.dtype), cost.depth_bytes);
    return cuda::best_runs(cost, tiles, steps, kMultiprocessors).time;
  };
  const cuda::TileCost best = std::ranges::min(cuda::kTileCosts, {}, time);
  return {best.rows, best.columns, shape.dtype, std::holds_alternative<Convolution>(kernel),
          shape.is_aligned ? 16 : 4};
}

}  // namespace ingot::compiler
