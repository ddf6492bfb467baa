// Interpolation at places that are data, and the operators of object detectors.
#include <utility>

#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/sorting.h"
#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {
namespace {

// The numbers are those of grid_sampler's arguments.
enum class Interpolation : std::uint8_t { kLinear, kNearest, kCubic };
enum class Outside : std::uint8_t { kZeros, kBorder, kReflection };

/// An element that takes part in a sample. The position is -1 for a zero outside the input.
struct Sample {
  Expr position, weight;
};

/// The weighted sum over every combination of one sample for each dimension after `index`.
Expr blend(const Tensor& input, const Indices& index,
           const std::vector<std::vector<Sample>>& axes) {
  const int dim = static_cast<int>(index.size());
  if (dim == input.rank()) return input.at(index);
  Expr sum;
  for (const auto& [position, weight] : axes[dim - 2]) {
    const Sym safe = as_index(maximum(position, integer(0)), input.size(dim));
    const Expr value = blend(input, inserted(index, dim, safe), axes);
    const Expr term =
        weight * select(less(position, integer(0)), constant(value.dtype(), 0), value);
    sum = sum ? sum + term : term;
  }
  return sum;
}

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

  /// `normalized` is -1 and 1 at the input's edges.
  std::vector<Sample> samples(Expr normalized) const {
    const Expr span = cast(normalized.dtype(), integer(aligns_corners ? size - 1 : size));
    Expr x = (normalized + 1.0) * (span * 0.5) - (aligns_corners ? 0 : 0.5);
    const bool is_cubic = interpolation == Interpolation::kCubic;
    if (!is_cubic) x = fold(x);
    if (interpolation == Interpolation::kNearest) {
      return {{position_of(function("round", {x})), constant(x.dtype(), 1)}};
    }
    const Expr base = function("floor", {x});
    std::vector<Sample> result;
    for (const auto& [offset, weight] : taps_around(x - base, is_cubic)) {
      const Expr whole = base + static_cast<double>(offset);
      result.push_back({position_of(is_cubic ? fold(whole) : whole), weight});
    }
    return result;
  }
};

Tensor grid_sampler(Operator& op) {
  const Tensor input = op.build.reused(op.self()), grid = op.build.reused(op.tensor("grid"));
  const int rank = input.rank() - 2;
  op.build.require(equal(grid.size(0), input.size(0)) & equal(grid.size(-1), rank) &
                       less(0, element_count(input.shape().without_first(2))),
                   "the grid must fit an input that is not empty");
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
    const GridAxis sampler{
        input.size(2 + axis), static_cast<Interpolation>(op.integer("interpolation_mode")),
        static_cast<Outside>(op.integer("padding_mode")), op.flag("align_corners")};
    for (const Sample& sample :
         sampler.samples(grid.at(inserted(point, rank + 1, rank - 1 - axis)))) {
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

/// How a region of interest is divided along one spatial dimension.
struct RegionAxis {
  Expr start, bin_size;
  Expr samples;  ///< For each bin.
  Sym size;      ///< Of the input.

  std::vector<Sample> neighbors(Sym bin, Sym sample) const {
    const auto real = [&](Expr value) { return cast(start.dtype(), value); };
    const Expr zero = real(integer(0)), last = integer(size - 1);
    const Expr x = start + real(integer(bin)) * bin_size +
                   (real(integer(sample)) + 0.5) * bin_size / real(samples);
    const Expr is_inside = less_equal(zero - 1.0, x) & less_equal(x, real(integer(size)));
    const Expr inside = minimum(select(is_inside & less(zero, x), x, zero), real(last));
    const Expr low = minimum(cast(DType::kInt64, inside), last), fraction = inside - real(low);
    return {{low, select(is_inside, 1.0 - fraction, zero)},
            {minimum(low + 1.0, last), select(is_inside, fraction, zero)}};
  }
};

RegionAxis region_axis(Operator& op, Expr first, Expr last, Sym bins, Sym size) {
  // No real region comes near this, and it keeps a wild one from running for hours.
  constexpr double kMostSamples = 1 << 14;
  const Expr scale = cast(first.dtype(), op.scalar("spatial_scale")),
             zero = constant(first.dtype(), 0);
  const double shift = op.flag("aligned") ? 0.5 : 0;
  const Expr start = first * scale - shift, length = (last * scale - shift) - start;
  const Expr bin_size = (op.flag("aligned") ? length : maximum(length, zero + 1.0)) /
                        cast(zero.dtype(), integer(bins));
  const std::int64_t ratio = op.integer("sampling_ratio");
  if (ratio > 0) return {start, bin_size, integer(ratio), size};
  const Expr samples = maximum(function("ceil", {bin_size}), zero);
  const Expr safe =
      checked(less_equal(samples, zero + kMostSamples), samples, zero, "a region is too large");
  return {start, bin_size, cast(DType::kInt64, safe), size};
}

Tensor roi_align(Operator& op) {
  // With channels innermost, each sample is a few whole vectors.
  const Tensor input = op.build.with_unit_stride(op.self(), 1).tensor();
  const Tensor regions = op.build.reused(op.tensor("rois"));
  const Shape shape{regions.size(0), input.size(1), op.size("pooled_height"),
                    op.size("pooled_width")};
  op.build.require_equal(regions.size(1), 5, "a region must have an image number and four edges");
  require_elements(op.build, input.size(0) * input.size(2) * input.size(3), regions.size(0));
  const Tensor pooled(input.dtype(), shape, [&](const Indices& index) {
    const auto field = [&](int number) { return regions.at({index[0], number}); };
    const RegionAxis rows = region_axis(op, field(2), field(4), shape[2], input.size(2));
    const RegionAxis columns = region_axis(op, field(1), field(3), shape[3], input.size(3));
    const Sym image = checked_position(field(0), input.size(0));
    const Expr sum =
        sum_over({as_index(rows.samples), as_index(columns.samples)}, [&](const Indices& at) {
          Expr total;
          for (const Sample& row : rows.neighbors(index[2], at[0])) {
            for (const Sample& column : columns.neighbors(index[3], at[1])) {
              const Expr value =
                  pick(input, {image, index[1], as_index(row.position, input.size(2)),
                               as_index(column.position, input.size(3))});
              const Expr term = row.weight * column.weight * value;
              total = total ? total + term : term;
            }
          }
          return total;
        });
    return sum / cast(sum.dtype(), maximum(rows.samples * columns.samples, integer(1)));
  });
  return op.build.dense(pooled, {0, 2, 3, 1}).tensor();
}

Tensor nms(Operator& op) {
  const Tensor boxes = op.tensor("dets"), scores = op.tensor("scores");
  const Sym count = boxes.size(0);
  if (!is_floating(boxes.dtype())) decline("only floating-point boxes are supported");
  op.build.require(equal(boxes.size(1), 4) & equal(scores.size(0), count),
                   "each box must have four edges and a score");
  if (count == 0) return full(DType::kInt64, {0}, integer(0));
  const Strided order = op.build.dense(sort_rows(op.build, scores, true).order);
  const Strided kept = op.build.allocate(DType::kInt64, {count}),
                total = op.build.allocate(DType::kInt64, {});
  op.build.call(SuppressOverlaps{op.build.dense(widen(boxes)).reading(), order.reading(), count,
                                 cast(DType::kFloat64, op.scalar("iou_threshold")), kept.writing(),
                                 total.writing()});
  return kept.narrow(0, 0, op.build.bind_size(total.at({}), count)).tensor();
}

}  // namespace

void add_sampling_rules(OperatorTable& table) {
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sampler);
  table.add("affine_grid_generator", affine_grid);
  table.add("torchvision::roi_align", roi_align);
  table.add("torchvision::nms", nms);
}

}  // namespace ingot::compiler
