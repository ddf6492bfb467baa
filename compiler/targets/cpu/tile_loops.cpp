#include "compiler/targets/cpu/tile_loops.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loops/shape_loops.h"

namespace ingot::compiler {
namespace {

constexpr std::int64_t kLineElements = 16;
/// A loop of fewer iterations stays in L1 whatever its order.
constexpr std::int64_t kMinIterations = 16384;

struct Tiling {
  std::size_t across;  ///< The axis along which the transposed operand's elements are adjacent.
  std::int64_t width;
};

std::optional<Tiling> tiling_for(const Loop& loop, Expr read) {
  const Symbol inner = loop.axes.back().symbol;
  const std::optional<Sym> stride = stride_along(read->index, inner);
  if (!stride || !known_le(kLineElements, *stride)) return std::nullopt;
  const std::int64_t width = crowds_cache(*stride) ? kLineElements : 4 * kLineElements;
  if (!known_le(2 * width, *inner->extent)) return std::nullopt;
  for (std::size_t across = 0; across + 1 < loop.axes.size(); ++across) {
    const Symbol axis = loop.axes[across].symbol;
    if (stride_along(read->index, axis) == Sym(1)) return Tiling{across, width};
  }
  return std::nullopt;
}

std::optional<Tiling> find_tiling(const Loop& loop) {
  if (loop.axes.size() < 2 || loop.stores.size() != 1 || loop.stores[0].value->has_reduction ||
      std::ranges::any_of(loop.axes, &Axis::is_ordered) ||
      known_lt(iterations_of(symbols_of(loop.axes)), kMinIterations))
    return std::nullopt;
  for (const Expr read : loads_in(loop.stores[0].value)) {
    if (const std::optional<Tiling> tiling = tiling_for(loop, read)) return tiling;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Loop> in_tiles(Loop loop) {
  const std::optional<Tiling> tiling = find_tiling(loop);
  if (!tiling) return {std::move(loop)};
  const std::size_t last = loop.axes.size() - 1;
  const Symbol inner = loop.axes.back().symbol;
  const Sym count = floor_div(*inner->extent, tiling->width),
            left = mod(*inner->extent, tiling->width);
  const Symbol tile = Symbol::axis(count), within = Symbol::axis(tiling->width),
               rest = Symbol::axis(left);

  Loop whole = reindexed(loop, last, 1, {{within}}, {{inner, tile * Sym(tiling->width) + within}});
  whole.axes.insert(whole.axes.begin() + tiling->across, {tile});
  if (left == 0) return {std::move(whole)};
  return {std::move(whole),
          reindexed(std::move(loop), last, 1, {{rest}}, {{inner, count * tiling->width + rest}})};
}

}  // namespace ingot::compiler
