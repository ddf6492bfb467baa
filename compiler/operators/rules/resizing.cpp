// Interpolation onto a regular grid. Filters are separable, so each dimension is a pass of its own.
#include <algorithm>
#include <utility>

#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {
namespace {

/// How one dimension changes.
struct Resize {
  int dim;
  Sym from, to;
  bool aligns_corners;
  Expr scale;     ///< Input elements for each output element.
  bool is_ratio;  ///< Whether the scale comes from the sizes, rather than from a given factor.

  Expr real(Sym value) const { return cast(scale.dtype(), integer(value)); }
  Expr center(Sym at) const { return scale * (real(at) + 0.5); }
  /// Where an output element lies among those of the input.
  Expr source(Sym at) const { return aligns_corners ? scale * real(at) : center(at) - 0.5; }
};

/// The scale factor that the program gave for a spatial dimension, if any.
Expr given_factor(Operator& op, int axis, int rank) {
  if (op.has("scale_factors")) return op.scalars("scale_factors").at(axis);
  const std::string name = rank == 1 ? "scales" : std::string("scales_") + "dhw"[3 - rank + axis];
  return op.has(name) ? op.scalar(name) : constant(DType::kFloat64, 0);
}

std::vector<Resize> resizes_of(Operator& op) {
  const DType dtype = op.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const auto real = [&](Sym value) { return cast(dtype, integer(value)); };
  const int rank = spatial_rank(op);
  std::vector<Resize> resizes;
  for (int axis = 0; axis < rank; ++axis) {
    const Sym from = op.self().size(2 + axis), to = op.shape().at(2 + axis);
    op.build.require(less(0, from), "the input must not be empty");
    const Expr factor = cast(DType::kFloat64, given_factor(op, axis, rank));
    Expr scale = select(less(constant(DType::kFloat64, 0), factor), cast(dtype, 1.0 / factor),
                        real(from) / real(to));
    if (op.flag("align_corners"))
      scale = select(less(1, to), real(from - 1) / real(max(to - 1, 1)), real(0));
    resizes.push_back(
        {2 + axis, from, to, op.flag("align_corners"), scale, real_value(factor) == 0.0});
  }
  return resizes;
}

/// A value for each output element, computed ahead of the loops over the image.
Tensor table(Builder& build, const Resize& resize, const std::function<Expr(Sym)>& entry) {
  const Expr value = entry(indices_of({resize.to})[0]);
  return build.reused({value.dtype(), {resize.to}, [&](const Indices&) { return value; }});
}

/// The element that an output takes, or the last one if it would lie beyond.
Expr whole_position(const Resize& resize, Expr position) {
  const Expr end = resize.real(resize.from);
  const Expr whole = function("floor", {select(less(position, end), position, end)});
  return minimum(cast(DType::kInt64, whole), integer(resize.from - 1));
}

Tensor nearest(Operator& op) {
  const Tensor self = op.build.reused(op.self());
  const bool is_exact = op.name().find("exact") != std::string_view::npos;
  std::vector<Tensor> sources;
  for (const Resize& resize : resizes_of(op)) {
    const auto is_multiple = [&](std::int64_t factor) {
      return resize.to == resize.from * factor &&
             (resize.is_ratio || real_value(resize.scale) == 1.0 / static_cast<double>(factor));
    };
    sources.push_back(table(op.build, resize, [&](Sym at) {
      // Only for powers of two is the floating-point scale exact.
      for (const std::int64_t factor : {1, 2, 4, 8, 16}) {
        if (is_multiple(factor)) return integer(floor_div(at, factor));
      }
      if (is_exact) return whole_position(resize, resize.center(at));
      const Expr scaled = whole_position(resize, resize.scale * resize.real(at));
      if (resize.is_ratio || self.rank() != 4) return scaled;
      // For a small image, PyTorch ignores a factor that leaves a size as it is or doubles it.
      constexpr int kSmallImage = 128;
      const Expr is_small = less_equal(op.shape()[2] + op.shape()[3], kSmallImage);
      return select(
          is_small & equal(resize.to, resize.from), integer(at),
          select(is_small & equal(resize.to, 2 * resize.from), integer(floor_div(at, 2)), scaled));
    }));
  }
  return {self.dtype(), op.shape(), [&](Indices index) {
            for (int dim = 2; dim < self.rank(); ++dim) {
              index[dim] = as_index(sources.at(dim - 2).at({index[dim]}), self.size(dim));
            }
            return self.at(index);
          }};
}

/// Two or four taps around each output element. Those beyond the input repeat its edge.
Tensor interpolate(Builder& build, const Tensor& input, const Resize& resize, bool is_cubic) {
  const auto source = [&](Sym at) {
    if (is_cubic) return resize.source(at);
    return select(equal(resize.from, resize.to), resize.real(at),
                  maximum(resize.source(at), resize.real(0)));
  };
  const Tensor bases =
      table(build, resize, [&](Sym at) { return whole_position(resize, source(at)); });
  const Tensor fractions = table(build, resize, [&](Sym at) {
    const Expr fraction = source(at) - cast(resize.scale.dtype(), bases.at({at}));
    return minimum(maximum(fraction, resize.real(0)), resize.real(1));
  });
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

struct Filter {
  double radius;
  Expr (*weight)(Expr distance);  ///< Within the radius.
};

constexpr Filter kTriangle{1, [](Expr distance) { return 1.0 - distance; }};
constexpr Filter kCubic{2, [](Expr distance) {
                          constexpr double kSharpness = -0.5;
                          return select(less(distance, constant(distance.dtype(), 1)),
                                        near_cubic(distance, kSharpness),
                                        far_cubic(distance, kSharpness));
                        }};
constexpr Filter kLanczos{3, [](Expr distance) { return sinc(distance) * sinc(distance / 3.0); }};

/// A filter that widens as the image shrinks, and is cut off and normalized at the edges.
Tensor antialias(Builder& build, const Tensor& input, const Resize& resize, const Filter& filter) {
  const Expr zero = resize.real(0), stretch = maximum(resize.scale, resize.real(1)),
             support = stretch * filter.radius;
  const Sym widest = max(min(as_index(function("ceil", {support})) * 2 + 1, resize.from), 1);
  const auto edge = [&](Expr position) {
    return minimum(maximum(cast(DType::kInt64, position + 0.5), integer(0)), integer(resize.from));
  };
  const Tensor starts =
      table(build, resize, [&](Sym at) { return edge(resize.center(at) - support); });
  const Tensor counts = table(build, resize, [&](Sym at) {
    return minimum(edge(resize.center(at) + support) - starts.at({at}), integer(widest));
  });
  const auto taps = [&](Sym at) { return Shape{as_index(counts.at({at}), resize.from + 1)}; };
  const Tensor weights = build.realize(
      {zero.dtype(), {resize.to, widest}, [&](const Indices& index) {
         const Expr position = cast(zero.dtype(), starts.at({index[0]}) + integer(index[1]));
         const Expr distance =
             function("abs", {(position - resize.center(index[0]) + 0.5) / stretch});
         return select(less(distance, zero + filter.radius), filter.weight(distance), zero);
       }});
  const Tensor scales = table(build, resize, [&](Sym at) {
    const Expr total =
        sum_over(taps(at), [&](const Indices& tap) { return weights.at({at, tap[0]}); });
    return select(equal(total, zero), zero, 1.0 / total);
  });
  return {input.dtype(), with(input.shape(), resize.dim, resize.to), [&](const Indices& index) {
            const Sym at = index[resize.dim], start = as_index(starts.at({at}), resize.from + 1);
            const Expr sum = sum_over(taps(at), [&](const Indices& tap) {
              return weights.at({at, tap[0]}) * input.at(with(index, resize.dim, start + tap[0]));
            });
            return sum * scales.at({at});
          }};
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
  if (!is_floating(op.dtype())) decline("only floating-point images are supported");
  const bool is_cubic = op.name().find("cubic") != std::string_view::npos;
  const Filter& filter = op.name().find("lanczos") != std::string_view::npos ? kLanczos
                         : is_cubic                                          ? kCubic
                                                                             : kTriangle;
  Tensor image = widen(op.self());
  const Dims order = natural_order(image);
  // The pass along the innermost dimension is the slowest, so it gets the image at its smallest.
  std::vector<Resize> resizes = resizes_of(op);
  std::ranges::reverse(resizes);
  std::ranges::stable_partition(resizes, [&](const Resize& resize) {
    return resize.dim != order.back() && resize.to.hint() < resize.from.hint();
  });
  bool is_first = true;
  for (const Resize& resize : resizes) {
    const bool is_antialiased = op.name().ends_with("_aa");
    const bool is_idle = is_antialiased || !is_cubic || real_value(resize.scale) == 1.0;
    if (resize.from == resize.to && is_idle) continue;
    const auto pass = [&](const Tensor& input) {
      return is_antialiased ? antialias(op.build, input, resize, filter)
                            : interpolate(op.build, input, resize, is_cubic);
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
}

}  // namespace ingot::compiler
