#include "compiler/operators/rules/resize_taps.h"

#include <utility>

#include "compiler/operators/rules/formulas.h"

namespace ingot::compiler {
namespace {

bool is_named(const Operator& op, std::string_view part) {
  return op.name().find(part) != std::string_view::npos;
}

/// The scale factor that the program gave for a spatial dimension, if any.
Expr given_factor(Operator& op, int axis, int rank) {
  if (op.has("scale_factors")) return op.scalars("scale_factors").at(axis);
  const std::string name = rank == 1 ? "scales" : std::string("scales_") + "dhw"[3 - rank + axis];
  return op.has(name) ? op.scalar(name) : constant(DType::kFloat64, 0);
}

/// The element that an output takes, or the last one if it would lie beyond.
Expr whole_position(const Resize& resize, Expr position) {
  const Expr end = resize.real(resize.from);
  const Expr whole = function("floor", {select(less(position, end), position, end)});
  return minimum(cast(DType::kInt64, whole), integer(resize.from - 1));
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
TapRuns antialiasing_band(Builder& build, const Resize& resize, const Filter& filter) {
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
  const Tensor weights = build.realize(
      {zero.dtype(), {resize.to, widest}, [&](const Indices& index) {
         const Expr position = cast(zero.dtype(), starts.at({index[0]}) + integer(index[1]));
         const Expr distance =
             function("abs", {(position - resize.center(index[0]) + 0.5) / stretch});
         return select(less(distance, zero + filter.radius), filter.weight(distance), zero);
       }});
  const TapRuns raw{resize, starts, counts, weights};
  const Tensor totals = table(build, resize, [&](Sym at) {
    return sum_over({raw.count(at)}, [&](const Indices& tap) { return weights.at({at, tap[0]}); });
  });
  return {resize, starts, counts,
          build.realize({zero.dtype(), weights.shape(), [&](const Indices& index) {
                           const Expr total = totals.at({index[0]});
                           return zero_where(is_zero(total) | less_equal(counts.at({index[0]}),
                                                                         integer(index[1])),
                                             weights.at(index) / total);
                         }})};
}

/// Two or four taps. Those beyond the input are added to its edge.
TapRuns interpolation_band(Builder& build, const Resize& resize, bool is_cubic) {
  const Neighbors around = neighbors_of(build, resize, is_cubic);
  const int width = is_cubic ? 4 : 2;
  const auto position = [&](Sym at, Sym offset) {
    return clamp(around.bases.at({at}) + integer(offset), integer(0), integer(resize.from - 1));
  };
  const Tensor starts = table(build, resize, [&](Sym at) { return position(at, 1 - width / 2); });
  // Of the taps up to `last`.
  const auto total_at = [&](Sym at, Expr place, Sym last) {
    Expr total = resize.real(0);
    for (const auto& [offset, weight] : taps_around(around.fractions.at({at}), is_cubic))
      total = total + zero_where(~equal(position(at, offset), place) | less(last, offset), weight);
    return total;
  };
  const auto tabulated = [&](const std::function<Expr(const Indices&)>& entry) {
    return build.realize({resize.scale.dtype(), {resize.to, width}, entry});
  };
  return {
      resize, starts,
      table(build, resize, [&](Sym at) { return position(at, width / 2) - starts.at({at}) + 1; }),
      tabulated([&](const Indices& index) {
        return total_at(index[0], starts.at({index[0]}) + integer(index[1]), width);
      }),
      tabulated([&](const Indices& index) {
        const Sym offset = index[1] + 1 - width / 2;
        return total_at(index[0], position(index[0], offset), offset);
      })};
}

}  // namespace

std::vector<Resize> resizes_of(Operator& op, DType dtype) {
  const auto real = [&](Sym value) { return cast(dtype, integer(value)); };
  const int rank = spatial_rank(op);
  std::vector<Resize> resizes;
  for (int axis = 0; axis < rank; ++axis) {
    Sym from = op.self().size(2 + axis), to = op.shape().at(2 + axis);
    if (is_backward(op)) std::swap(from, to);
    op.build.require(less(0, from), "the input must not be empty");
    const Expr factor = cast(DType::kFloat64, given_factor(op, axis, rank));
    Expr scale = select(less(constant(DType::kFloat64, 0), factor), cast(dtype, 1.0 / factor),
                        real(from) / real(to));
    if (op.flag("align_corners"))
      scale = select(less(1, to), real(from - 1) / real(max(to - 1, 1)), real(0));
    // These kernels skip a dimension that keeps its size, whatever factor was given.
    if (!is_backward(op) && !is_named(op, "nearest") &&
        (is_named(op, "_aa") || op.dtype() == DType::kUInt8))
      scale = select(equal(from, to), real(1), scale);
    resizes.push_back(
        {2 + axis, from, to, op.flag("align_corners"), scale, real_value(factor) == 0.0});
  }
  return resizes;
}

Tensor table(Builder& build, const Resize& resize, const std::function<Expr(Sym)>& entry) {
  const Expr value = entry(indices_of({resize.to})[0]);
  return build.reused({value.dtype(), {resize.to}, [&](const Indices&) { return value; }});
}

Tensor nearest_sources(Operator& op, const Resize& resize) {
  const bool is_exact = is_named(op, "exact");
  const auto is_multiple = [&](std::int64_t factor) {
    return resize.to == resize.from * factor &&
           (resize.is_ratio || real_value(resize.scale) == 1.0 / static_cast<double>(factor));
  };
  return table(op.build, resize, [&](Sym at) {
    // Only for powers of two is the floating-point scale exact.
    for (const std::int64_t factor : {1, 2, 4, 8, 16}) {
      if (is_multiple(factor)) return integer(floor_div(at, factor));
    }
    if (is_exact) return whole_position(resize, resize.center(at));
    const Expr scaled = whole_position(resize, resize.scale * resize.real(at));
    if (resize.is_ratio || (op.self().rank() != 4 && !is_backward(op))) return scaled;
    // For a small image or a gradient, PyTorch ignores a factor that leaves a size as it is or
    // doubles it.
    constexpr int kSmallImage = 128;
    const Expr is_small =
        is_backward(op) ? boolean(true) : less_equal(op.shape()[2] + op.shape()[3], kSmallImage);
    return select(
        is_small & equal(resize.to, resize.from), integer(at),
        select(is_small & equal(resize.to, 2 * resize.from), integer(floor_div(at, 2)), scaled));
  });
}

Neighbors neighbors_of(Builder& build, const Resize& resize, bool is_cubic) {
  const auto source = [&](Sym at) {
    if (is_cubic) return resize.source(at);
    return select(equal(resize.from, resize.to), resize.real(at),
                  maximum(resize.source(at), resize.real(0)));
  };
  const Tensor bases =
      table(build, resize, [&](Sym at) { return whole_position(resize, source(at)); });
  return {bases, table(build, resize, [&](Sym at) {
            const Expr fraction = source(at) - cast(resize.scale.dtype(), bases.at({at}));
            return minimum(maximum(fraction, resize.real(0)), resize.real(1));
          })};
}

TapRuns band_of(Operator& op, const Resize& resize) {
  if (is_named(op, "nearest")) {
    return {resize, nearest_sources(op, resize), full(DType::kInt64, {resize.to}, integer(1)),
            full(resize.scale.dtype(), {resize.to, 1}, integer(1))};
  }
  const bool is_cubic = is_named(op, "cubic");
  if (!is_named(op, "_aa")) return interpolation_band(op.build, resize, is_cubic);
  return antialiasing_band(op.build, resize,
                           is_named(op, "lanczos") ? kLanczos
                           : is_cubic              ? kCubic
                                                   : kTriangle);
}

}  // namespace ingot::compiler
