// torchvision's operators.
#include <limits>
#include <utility>

#include "compiler/operators/rules/elementwise.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/sorting.h"
#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {
namespace {

/// Whether each bin of a region reads channels of its own.
bool is_position_sensitive(const Operator& op) { return op.name().starts_with("ps_"); }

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
  const bool is_aligned = is_position_sensitive(op) || op.flag("aligned");
  const double shift = is_aligned ? 0.5 : 0;
  const Expr start = first * scale - shift, length = (last * scale - shift) - start;
  const Expr bin_size =
      (is_aligned ? length : maximum(length, zero + 1.0)) / cast(zero.dtype(), integer(bins));
  const std::int64_t ratio = op.integer("sampling_ratio");
  if (ratio > 0) return {start, bin_size, integer(ratio), size};
  const Expr samples = maximum(function("ceil", {bin_size}), zero);
  const Expr safe =
      checked(less_equal(samples, zero + kMostSamples), samples, zero, "a region is too large");
  return {start, bin_size, cast(DType::kInt64, safe), size};
}

/// The operands of an operator that pools regions into bins.
struct Regions {
  explicit Regions(Operator& op)
      : is_sensitive(is_position_sensitive(op)),
        // With channels innermost, each sample is a few whole vectors.
        input(is_sensitive ? op.build.reused(op.self())
                           : op.build.with_unit_stride(op.self(), 1).tensor()),
        boxes(op.build.reused(op.tensor("rois"))),
        shape{boxes.size(0), input.size(1), op.size("pooled_height"), op.size("pooled_width")} {
    op.build.require_equal(boxes.size(1), 5, "a region must have an image number and four edges");
    require_elements(op.build, input.size(0) * input.size(2) * input.size(3), boxes.size(0));
    images = op.build.realize({DType::kInt64, {shape[0]}, [&](const Indices& region) {
                                 return integer(checked_position(field(region, 0), input.size(0)));
                               }});
    if (is_sensitive) shape[1] = floor_div(shape[1], shape[2] * shape[3]);
  }

  Expr field(const Indices& bin, int number) const { return boxes.at({bin[0], number}); }
  Expr pixel(const Indices& bin, Sym row, Sym column) const {
    const Sym channel =
        is_sensitive ? flatten(bin.without_first(1), shape.without_first(1)) : bin[1];
    return input.at({as_index(images.at({bin[0]}), max(input.size(0), 1)), channel, row, column});
  }
  Tensor pooled(Builder& build, const std::function<Expr(const Indices&)>& element) const {
    return build.dense({input.dtype(), shape, element}, is_sensitive ? Dims() : Dims{0, 2, 3, 1})
        .tensor();
  }

  bool is_sensitive;
  Tensor input, boxes, images;
  Shape shape;
};

Tensor roi_align(Operator& op) {
  const Regions regions(op);
  const Sym height = regions.input.size(2), width = regions.input.size(3);
  return regions.pooled(op.build, [&](const Indices& index) {
    const auto field = [&](int number) { return regions.field(index, number); };
    const RegionAxis rows = region_axis(op, field(2), field(4), regions.shape[2], height);
    const RegionAxis columns = region_axis(op, field(1), field(3), regions.shape[3], width);
    const Expr sum =
        sum_over({as_index(rows.samples), as_index(columns.samples)}, [&](const Indices& at) {
          Expr total;
          for (const Sample& row : rows.neighbors(index[2], at[0])) {
            for (const Sample& column : columns.neighbors(index[3], at[1])) {
              const Expr term = row.weight * column.weight *
                                regions.pixel(index, as_index(row.position, height),
                                              as_index(column.position, width));
              total = total ? total + term : term;
            }
          }
          return total;
        });
    if (regions.is_sensitive && op.integer("sampling_ratio") <= 0)
      return sum / (math("ceil", rows.bin_size) * math("ceil", columns.bin_size));
    return sum / cast(sum.dtype(), maximum(rows.samples * columns.samples, integer(1)));
  });
}

/// Bins of whole pixels: their maximum, or their mean where each has channels of its own.
Tensor roi_pool(Operator& op) {
  const Regions regions(op);
  const auto pixels_of = [&](const Indices& bin, int dim, bool is_count) {
    const auto edge = [&](int number) {
      const Expr field = regions.field(bin, number),
                 x = field * cast(field.dtype(), op.scalar("spatial_scale"));
      // Halves round away from zero.
      return math("trunc", x) + math("trunc", (x - math("trunc", x)) * 2);
    };
    const Expr first = edge(4 - dim), one = number_like(first, 1);
    const Sym size = regions.input.size(dim);
    const Expr length = maximum(edge(6 - dim) - first + (regions.is_sensitive ? 0 : 1), one);
    const auto border = [&](const char* rounding, Sym number) {
      const auto real = [&](Sym value) { return cast(first.dtype(), integer(value)); };
      const Expr x = math(rounding, real(number) * (length / real(regions.shape[dim]))) + first;
      return cast(DType::kInt64, minimum(zero_where(~is_positive(x), x),
                                         real(regions.is_sensitive ? size - 1 : size)));
    };
    return is_count ? positive_part(border("ceil", bin[dim] + 1) - border("floor", bin[dim]))
                    : border("floor", bin[dim]);
  };
  // For the rows and then the columns of each bin, the first and how many.
  std::vector<Tensor> runs;
  for (int k = 0; k < 4; ++k) {
    const int dim = 2 + k / 2;
    const Shape bins = with(with(Shape(4, 1), 0, regions.shape[0]), dim, regions.shape[dim]);
    runs.push_back(expand(
        op.build.realize({DType::kInt64, bins,
                          [&](const Indices& bin) { return pixels_of(bin, dim, k % 2 == 1); }}),
        regions.shape));
  }
  return regions.pooled(op.build, [&](const Indices& index) {
    const auto run = [&](int k) {
      return as_index(runs[k].at(index), regions.input.size(2 + k / 2) + 1);
    };
    const std::pair rows(run(0), run(1)), columns(run(2), run(3));
    const Expr least = constant(compute_type(op.dtype()), -std::numeric_limits<float>::max());
    const Expr result = reduce_over(
        regions.is_sensitive ? Reduction::kSum : Reduction::kMaximum, {rows.second, columns.second},
        [&](const Indices& at) {
          const Expr x = regions.pixel(index, rows.first + at[0], columns.first + at[1]);
          return regions.is_sensitive ? x : select(less(least, x), x, least);
        });
    const Expr area = cast(result.dtype(), integer(rows.second * columns.second));
    return zero_where(is_zero(area), regions.is_sensitive ? result / area : result);
  });
}

/// Samples each tap at its own place, and multiplies those patches by the filters.
Tensor deformable_convolution(Operator& op) {
  Builder& build = op.build;
  const Tensor input = build.with_unit_stride(widen(op.self()), 1).tensor(),
               weight = op.tensor("weight");
  const Tensor offsets = build.reused(op.tensor("offset"));
  const Sym groups = op.size("groups"), sets = op.size("offset_groups"), channels = input.size(1);
  const Sym taps = weight.size(2) * weight.size(3), members = floor_div(channels, sets);
  const Shape pixels = without(offsets.shape(), 1), points = joined(pixels, {taps, sets});
  build.require(equal(channels, groups * weight.size(1)) & equal(channels, sets * members) &
                    equal(pixels[0], input.size(0)) & equal(offsets.size(1), 2 * sets * taps) &
                    less(0, input.size(2) * input.size(3)),
                "the weight and the offsets must fit the input");
  const Tensor mask = op.flag("use_mask") ? build.broadcast(op.tensor("mask"),
                                                            with(offsets.shape(), 1, sets * taps))
                                          : Tensor();
  // Every channel of a set has the same samples, so they are worked out first.
  std::vector<std::pair<Tensor, Tensor>> tables[2];
  for (int axis = 0; axis < 2; ++axis) {
    const auto option = [&](const std::string& name) {
      return op.size(name + (axis == 0 ? "_h" : "_w"));
    };
    const Indices point = indices_of(points);
    const Sym tap = unflatten(point[3], weight.shape().last(2))[axis],
              plane = point[4] * taps + point[3];
    const Expr offset = offsets.at({point[0], 2 * plane + axis, point[1], point[2]});
    const Sym usual = point[1 + axis] * option("stride") - option("pad") + tap * option("dilation");
    const Expr x = cast(offset.dtype(), integer(usual)) + offset, base = math("floor", x);
    for (auto [step, share] : taps_around(x - base, false)) {
      const Expr whole = base + static_cast<double>(step);
      const Expr position = cast(
          DType::kInt64, select(is_inside(whole, input.size(2 + axis)), whole, number_like(x, -1)));
      share = zero_where(is_infinite(x), share);
      if (mask && axis == 0) share = share * mask.at({point[0], plane, point[1], point[2]});
      const auto stored = [&](Expr value) {
        return build.realize({value.dtype(), points, [&](const Indices&) { return value; }});
      };
      tables[axis].emplace_back(stored(position), stored(share));
    }
  }
  const Tensor patches(input.dtype(), joined(points, {members}), [&](const Indices& index) {
    std::vector<std::vector<Sample>> axes(2);
    for (int axis = 0; axis < 2; ++axis) {
      for (const auto& [positions, shares] : tables[axis])
        axes[axis].push_back(
            {positions.at(index.without_last(1)), shares.at(index.without_last(1))});
    }
    return blend(input, {index[0], index[4] * members + index[5]}, axes);
  });
  const Sym count = element_count(pixels), inputs = weight.size(1),
            outputs = floor_div(weight.size(0), groups);
  const Tensor rows =
      permute(reshape(build.dense(patches).tensor(), {count, taps, groups, inputs}), {2, 0, 1, 3});
  const Tensor filters =
      permute(reshape(widen(weight), {groups, outputs, inputs, taps}), {0, 3, 2, 1});
  const Tensor sums = matmul(build, reshape(rows, {groups, count, taps * inputs}),
                             reshape(filters, {groups, taps * inputs, outputs}));
  return permute(
      map_as(build, sums.dtype(),
             {reshape(transpose(sums, 0, 1), joined(pixels, {weight.size(0)})), op.tensor("bias")},
             [](Expr sum, Expr bias) { return sum + bias; }),
      {0, 3, 1, 2});
}

Tensor rotated_overlaps(Operator& op) {
  constexpr int kFields = 5;
  const Tensor a = op.build.reused(op.self()), b = op.build.reused(op.tensor("boxes2"));
  op.build.require(equal(a.size(1), kFields) & equal(b.size(1), kFields),
                   "a rotated box must have a center, two sides and an angle");
  return op.build.realize({op.dtype(), {a.size(0), b.size(0)}, [&](const Indices& index) {
                             std::vector<Expr> fields;
                             for (int k = 0; k < 2 * kFields; ++k)
                               fields.push_back(k < kFields ? a.at({index[0], k})
                                                            : b.at({index[1], k - kFields}));
                             return special("rotated_overlap", fields);
                           }});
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

void add_torchvision_rules(OperatorTable& table) {
  table.add("torchvision::roi_align torchvision::ps_roi_align", roi_align);
  table.add("torchvision::roi_pool torchvision::ps_roi_pool", roi_pool);
  table.add("torchvision::deform_conv2d", deformable_convolution);
  table.add("torchvision::box_iou_rotated", rotated_overlaps);
  table.add("torchvision::nms", nms);
}

}  // namespace ingot::compiler
