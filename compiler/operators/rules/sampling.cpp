// Interpolation at places that are data.
#include <utility>

#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {
namespace {

// The numbers are those of grid_sampler's arguments.
enum class Interpolation : std::uint8_t { kLinear, kNearest, kCubic };
enum class Outside : std::uint8_t { kZeros, kBorder, kReflection };

/// One spatial dimension of grid_sampler's input.
struct GridAxis {
  Sym size;
  Interpolation interpolation;
  Outside outside;
  bool aligns_corners;

  /// Brings a coordinate inside the input, unless zeros lie outside it. NaN becomes 0.
  Expr fold(Expr x) const {
    if (outside == Outside::kZeros) return x;
    const Expr zero = constant(x.dtype(), 0), last = cast(x.dtype(), integer(size - 1));
    if (outside == Outside::kReflection) {
      const double margin = aligns_corners ? 0 : 0.5;
      const Expr period = (last + 2 * margin) * 2.0;
      const Expr phase = function("fmod", {function("abs", {x + margin}), period});
      x = minimum(phase, period - phase) - margin;
    }
    return minimum(select(less(zero, x), x, zero), last);
  }

  Expr position_of(Expr whole) const {
    return cast(DType::kInt64, select(is_inside(whole, size), whole, constant(whole.dtype(), -1)));
  }

  /// The derivative of `fold`.
  Expr fold_slope(Expr x) const {
    const Expr one = number_like(x, 1);
    if (outside == Outside::kZeros) return one;
    const Expr last = cast(x.dtype(), integer(size - 1));
    Expr slope = one;
    if (outside == Outside::kReflection) {
      const double margin = aligns_corners ? 0 : 0.5;
      const Expr half = last + 2 * margin,
                 phase = function("fmod", {magnitude(x + margin), half * 2});
      slope = select(is_negative(x + margin) ^ less(phase, half), one, -one);
    }
    return zero_where(~(is_positive(fold(x)) & less(fold(x), last)), slope);
  }

  /// `normalized` is -1 and 1 at the input's edges. With `are_slopes`, each weight is the
  /// derivative of the usual one.
  std::vector<Sample> samples(Expr normalized, bool are_slopes = false) const {
    const Expr span = cast(normalized.dtype(), integer(aligns_corners ? size - 1 : size));
    Expr x = (normalized + 1.0) * (span * 0.5) - (aligns_corners ? 0 : 0.5);
    const bool is_cubic = interpolation == Interpolation::kCubic;
    const Expr pace = is_cubic ? span * 0.5 : span * 0.5 * fold_slope(x);
    if (!is_cubic) x = fold(x);
    if (interpolation == Interpolation::kNearest) {
      return {{position_of(function("round", {x})), constant(x.dtype(), are_slopes ? 0 : 1)}};
    }
    const Expr base = function("floor", {x});
    std::vector<Sample> result;
    for (const auto& [offset, weight] :
         (are_slopes ? slopes_around : taps_around)(x - base, is_cubic)) {
      const Expr whole = base + static_cast<double>(offset);
      result.push_back(
          {position_of(is_cubic ? fold(whole) : whole), are_slopes ? weight * pace : weight});
    }
    return result;
  }
};

GridAxis grid_axis(const Operator& op, int axis) {
  return {op.tensor("input").size(2 + axis),
          static_cast<Interpolation>(op.integer("interpolation_mode")),
          static_cast<Outside>(op.integer("padding_mode")), op.flag("align_corners")};
}

Tensor checked_grid(Operator& op) {
  const Tensor input = op.tensor("input"), grid = op.build.reused(op.tensor("grid"));
  op.build.require(equal(grid.size(0), input.size(0)) & equal(grid.size(-1), input.rank() - 2) &
                       less(0, element_count(input.shape().without_first(2))),
                   "the grid must fit an input that is not empty");
  return grid;
}

Tensor grid_sampler(Operator& op) {
  const Tensor input = op.build.reused(op.self()), grid = checked_grid(op);
  const int rank = input.rank() - 2;
  // Every channel has the same samples, so they are worked out first.
  const Shape points = without(grid.shape(), rank + 1);
  const Indices point = indices_of(points);
  std::vector<Store> stores;
  const auto stored = [&](Expr value) {
    if (!value->reads_memory) return full(value.dtype(), points, value);
    const Strided memory = op.build.allocate(value.dtype(), points);
    stores.push_back(memory.store(point, value));
    return memory.tensor();
  };
  std::vector<std::vector<std::pair<Tensor, Tensor>>> tables(rank);
  for (int axis = 0; axis < rank; ++axis) {
    for (const Sample& sample :
         grid_axis(op, axis).samples(grid.at(inserted(point, rank + 1, rank - 1 - axis)))) {
      const Tensor positions = stored(sample.position);
      tables[axis].emplace_back(positions, stored(sample.weight));
    }
  }
  if (!stores.empty()) op.build.loop(points, {}, [&](const Indices&) { return stores; });

  return {
      input.dtype(), inserted(points, 1, input.size(1)), [&](const Indices& index) {
        std::vector<std::vector<Sample>> axes(rank);
        for (int axis = 0; axis < rank; ++axis) {
          for (const auto& [positions, weights] : tables[axis]) {
            axes[axis].push_back({positions.at(without(index, 1)), weights.at(without(index, 1))});
          }
        }
        return blend(input, {index[0], index[1]}, axes);
      }};
}

/// Appends the stores that add `value` to each combination of samples, by their weights.
void spread_samples(const Strided& sums, const Indices& index,
                    const std::vector<std::vector<Sample>>& axes, Expr value, Expr is_inside,
                    std::vector<Store>& stores) {
  const int dim = static_cast<int>(index.size());
  if (index.size() == sums.shape.size())
    return stores.push_back(sums.store(index, sums.at(index) + value, is_inside));
  for (const auto& [position, weight] : axes[dim - 2]) {
    spread_samples(sums,
                   inserted(index, dim, as_index(maximum(position, integer(0)), sums.shape[dim])),
                   axes, value * weight, is_inside & ~is_negative(position), stores);
  }
}

Results grid_sampler_gradients(Operator& op) {
  Builder& build = op.build;
  const Tensor input = build.reused(op.tensor("input")), grid = checked_grid(op);
  const int rank = input.rank() - 2;
  const Shape points = without(grid.shape(), rank + 1);
  const Tensor g = build.broadcast(build.reused(op.self()), inserted(points, 1, input.size(1)));
  const auto samples_at = [&](const Indices& point, int sloping_axis) {
    std::vector<std::vector<Sample>> axes;
    for (int axis = 0; axis < rank; ++axis)
      axes.push_back(grid_axis(op, axis).samples(
          grid.at(inserted(point, rank + 1, rank - 1 - axis)), axis == sloping_axis));
    return axes;
  };
  const Strided sums = build.copy_of(full(compute_type(input.dtype()), input.shape(), integer(0)));
  build.loop(g.shape(), dims_from(2, g.rank()), [&](const Indices& index) {
    std::vector<Store> stores;
    spread_samples(sums, index.first(2), samples_at(without(index, 1), -1), g.at(index),
                   boolean(true), stores);
    return stores;
  });
  const Strided slopes = build.allocate(grid.dtype(), grid.shape());
  for (int axis = 0; axis < rank; ++axis) {
    build.loop(points, {}, [&](const Indices& point) {
      const Expr sum = sum_over({input.size(1)}, [&](const Indices& channel) {
        return g.at(inserted(point, 1, channel[0])) *
               blend(input, {point[0], channel[0]}, samples_at(point, axis));
      });
      return std::vector{slopes.store(inserted(point, rank + 1, rank - 1 - axis), sum)};
    });
  }
  return {sums.tensor(), slopes.tensor()};
}

Tensor affine_grid(Operator& op) {
  const Tensor theta = op.build.reused(op.self());
  const Shape size = op.sizes("size");
  const int rank = static_cast<int>(size.size()) - 2;
  op.build.require(
      equal(theta.size(0), size[0]) & equal(theta.size(1), rank) & equal(theta.size(2), rank + 1),
      "theta must fit the size of the grid");
  return {theta.dtype(), inserted(without(size, 1), rank + 1, rank), [&](const Indices& index) {
            Expr sum = theta.at({index[0], index.back(), rank});
            const auto real = [&](Sym value) { return cast(sum.dtype(), integer(value)); };
            for (int column = 0; column < rank; ++column) {
              const Sym steps = size[rank + 1 - column];
              const Expr coordinate = real(2 * index[rank - column] + 1 - steps) /
                                      real(op.flag("align_corners") ? max(steps - 1, 1) : steps);
              sum = sum + coordinate * theta.at({index[0], index.back(), column});
            }
            return sum;
          }};
}

}  // namespace

void add_sampling_rules(OperatorTable& table) {
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sampler);
  table.add("grid_sampler_2d_backward grid_sampler_3d_backward", grid_sampler_gradients);
  table.add("affine_grid_generator", affine_grid);
}

}  // namespace ingot::compiler
