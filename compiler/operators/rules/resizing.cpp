// Interpolation onto a regular grid. Filters are separable, so each dimension is a pass of its own.
#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/resize_taps.h"

namespace ingot::compiler {
namespace {

DType real_for(const Operator& op) {
  return op.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

Tensor nearest(Operator& op) {
  const Tensor self = op.build.reused(op.self());
  std::vector<Tensor> sources;
  for (const Resize& resize : resizes_of(op, real_for(op)))
    sources.push_back(nearest_sources(op, resize));
  return {self.dtype(), op.shape(), [&](Indices index) {
            for (int dim = 2; dim < self.rank(); ++dim) {
              index[dim] = as_index(sources.at(dim - 2).at({index[dim]}), self.size(dim));
            }
            return self.at(index);
          }};
}

/// Two or four taps around each output element. Those beyond the input repeat its edge.
Tensor interpolate(Builder& build, const Tensor& input, const Resize& resize, bool is_cubic) {
  const Neighbors around = neighbors_of(build, resize, is_cubic);
  const Tensor &bases = around.bases, &fractions = around.fractions;
  // Each tap's polynomial is worth a table of its own.
  std::vector<Tensor> cubic_weights;
  for (int tap = 0; is_cubic && tap < 4; ++tap) {
    cubic_weights.push_back(table(build, resize, [&](Sym at) {
      const auto [offset, weight] = taps_around(fractions.at({at}), true).at(tap);
      return weight;
    }));
  }
  return {input.dtype(), with(input.shape(), resize.dim, resize.to), [&](const Indices& index) {
            const Sym at = index[resize.dim];
            Expr sum;
            for (auto [offset, weight] : taps_around(fractions.at({at}), is_cubic)) {
              if (is_cubic) weight = cubic_weights.at(offset + 1).at({at});
              const Expr position = minimum(maximum(bases.at({at}) + integer(offset), integer(0)),
                                            integer(resize.from - 1));
              const Expr term =
                  weight * input.at(with(index, resize.dim, as_index(position, resize.from)));
              sum = sum ? sum + term : term;
            }
            return sum;
          }};
}

/// `term` makes each term from a weight and an element.
Tensor apply(const TapRuns& band, const Tensor& input,
             const std::function<Expr(Expr, Expr)>& term) {
  const int dim = band.resize.dim;
  const Shape shape = with(input.shape(), dim, band.resize.to);
  const Indices index = indices_of(shape);
  const Expr sum = sum_over({band.count(index[dim])}, [&](const Indices& tap) {
    return term(band.weights.at({index[dim], tap[0]}),
                input.at(with(index, dim, band.start(index[dim]) + tap[0])));
  });
  return {sum.dtype(), shape, [&](const Indices&) { return sum; }};
}

/// As PyTorch filters bytes: with weights of 16 bits, and rounding after each pass.
Tensor apply_to_bytes(Builder& build, TapRuns band, const Tensor& input, const Dims& order) {
  constexpr int kMostBits = 22;
  const Expr largest =
      reduce_all(build, Reduction::kMaximum, band.peaks ? band.peaks : band.weights);
  Expr room = integer(1);
  for (int bits = 2; bits <= kMostBits; ++bits)
    room = room + cast(DType::kInt64,
                       less(largest * std::ldexp(1.0, bits), number_like(largest, 32767.5)));
  const Strided bits = build.dense(full(DType::kInt64, {}, room));
  const Expr unit = function("shift_left", {integer(1), bits.at({})});
  band.weights = build.realize(
      {DType::kInt32, band.weights.shape(), [&](const Indices& index) {
         const Expr scaled = band.weights.at(index) * cast(DType::kFloat64, unit);
         return cast(DType::kInt32, select(is_negative(scaled), scaled - 0.5, scaled + 0.5));
       }});
  const Tensor sums =
      apply(band, input, [](Expr weight, Expr x) { return weight * cast(DType::kInt32, x); });
  if (build.target().is_device || sums.elements() == 0) {
    return convert(map_elements(convert(sums, DType::kInt64),
                                [&](Expr sum) {
                                  const Expr half = function("shift_right", {unit, integer(1)});
                                  return clamp(function("shift_right", {sum + half, bits.at({})}),
                                               integer(0), integer(255));
                                }),
                   DType::kUInt8);
  }
  const Strided result = build.allocate(DType::kUInt8, sums.shape(), order);
  const auto place = std::ranges::find(order, band.resize.dim) - order.begin();
  const Shape sizes = permute(input, order).shape();
  build.call(ByteFilter{build.dense(input, order).reading(), result.writing(),
                        build.dense(band.starts).reading(), build.dense(band.counts).reading(),
                        build.dense(band.weights).reading(), bits.reading(),
                        element_count(sizes.first(place)), band.resize.from, band.resize.to,
                        element_count(sizes.without_first(place + 1)), band.weights.size(1)});
  return result.tensor();
}

/// Whether a pass along the innermost dimension repays two transpositions, between which it has
/// vectors.
bool is_better_transposed(Builder& build, const Tensor& image, const Dims& order,
                          const Resize& resize) {
  constexpr std::int64_t kMinSide = 16;
  return build.target().transposes_in_tiles && image.dtype() == DType::kFloat32 &&
         resize.dim == order.back() &&
         std::min({resize.from.hint(), resize.to.hint(), image.size(order.end()[-2]).hint()}) >=
             kMinSide;
}

Tensor filtered(Operator& op) {
  const bool has_bytes = op.dtype() == DType::kUInt8;
  if (!is_floating(op.dtype()) && !has_bytes)
    decline("convert the image to bytes or to floating point");
  const bool is_cubic = op.name().find("cubic") != std::string_view::npos;
  Tensor image = widen(op.self());
  const Dims order = natural_order(image);
  // The pass along the innermost dimension is the slowest, so it gets the image at its smallest.
  // With bytes, the order shows in the result.
  std::vector<Resize> resizes = resizes_of(op, has_bytes ? DType::kFloat64 : real_for(op));
  std::ranges::reverse(resizes);
  std::ranges::stable_partition(resizes, [&](const Resize& resize) {
    return !has_bytes && resize.dim != order.back() && resize.to.hint() < resize.from.hint();
  });
  bool is_first = true;
  for (const Resize& resize : resizes) {
    const bool is_antialiased = op.name().ends_with("_aa");
    const bool is_idle =
        has_bytes || is_antialiased || !is_cubic || real_value(resize.scale) == 1.0;
    if (resize.from == resize.to && is_idle) continue;
    const auto pass = [&](const Tensor& input) {
      if (has_bytes) return apply_to_bytes(op.build, band_of(op, resize), input, order);
      if (!is_antialiased) return interpolate(op.build, input, resize, is_cubic);
      return apply(band_of(op, resize), input, [](Expr weight, Expr x) { return weight * x; });
    };
    const bool was_first = std::exchange(is_first, false);
    if (is_better_transposed(op.build, image, order, resize)) {
      Dims turned = order;
      std::swap(turned.back(), turned.end()[-2]);
      if (!was_first) image = op.build.dense(image, order).tensor();
      image = op.build.dense(pass(op.build.dense(image, turned).tensor()), turned).tensor();
      image = op.build.dense(image, order).tensor();
    } else {
      image = pass(was_first ? op.build.reused(image) : op.build.dense(image, order).tensor());
    }
  }
  return image;
}

/// Adds each element of the gradient to those that it was made from, a dimension at a time.
Tensor resizing_gradient(Operator& op) {
  Tensor image = widen(op.self());
  const Dims order = natural_order(image);
  for (const Resize& resize : resizes_of(op, real_for(op))) {
    const TapRuns band = band_of(op, resize);
    const Tensor source = permute(op.build.reused(image), order);
    const int dim = static_cast<int>(std::ranges::find(order, resize.dim) - order.begin());
    const Strided sums =
        op.build.allocate(image.dtype(), with(image.shape(), resize.dim, resize.from), order);
    op.build.assign(sums, full(image.dtype(), sums.shape, integer(0)));
    const Strided target = find_strided(permute(sums.tensor(), order)).value_or(sums);
    op.build.loop(inserted(source.shape(), dim + 1, band.weights.size(1)), {dim, dim + 1},
                  [&](const Indices& index) {
                    const Sym at = index[dim], tap = index[dim + 1];
                    const Indices from = without(index, dim + 1),
                                  place =
                                      with(from, dim, min(band.start(at) + tap, resize.from - 1));
                    return std::vector{target.store(
                        place, target.at(place) + band.weights.at({at, tap}) * source.at(from),
                        less(tap, band.count(at)))};
                  });
    image = sums.tensor();
  }
  return image;
}

}  // namespace

void add_resizing_rules(OperatorTable& table) {
  table.add(
      "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
      "_upsample_nearest_exact2d _upsample_nearest_exact3d",
      nearest);
  table.add(
      "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
      "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa",
      filtered);
  table.add(
      "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward "
      "_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
      "_upsample_nearest_exact3d_backward "
      "upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward "
      "upsample_bicubic2d_backward _upsample_bilinear2d_aa_backward "
      "_upsample_bicubic2d_aa_backward "
      "_upsample_lanczos2d_aa_backward",
      resizing_gradient);
}

}  // namespace ingot::compiler
