#include "compiler/operators/rules/moments.h"

#include "compiler/operators/rules/reductions.h"

namespace ingot::compiler {
namespace {

constexpr DType kDouble = DType::kFloat64;

Tensor gaps_from(Builder& build, const Tensor& input, const Tensor& centre) {
  return map_as(build, centre.dtype(), {input, centre}, [](Expr x, Expr from) { return x - from; });
}

Tensor squares_around(Builder& build, const Tensor& input, const Tensor& centre, const Dims& dims) {
  return sum_of(map_elements(gaps_from(build, input, centre), squared_magnitude), dims, true);
}

Moments in_double(Builder& build, const Tensor& input, const Dims& dims) {
  const DType dtype = promote(input.dtype(), kDouble);
  Tensor mean = build.realize(mean_of(convert(input, dtype), dims, true));
  if (dtype == input.dtype()) {
    // A second pass takes out the rounding of the first, so that equal elements have no variance.
    mean = build.realize(map_as(
        build, dtype, {mean, mean_of(gaps_from(build, input, mean), dims, true)},
        [](Expr centre, Expr error) { return select(is_finite(centre), centre + error, centre); }));
  }
  return {mean, build.realize(squares_around(build, input, mean, dims))};
}

/// Vectors of float32 are several times as fast. Each result for which they overflow, underflow or
/// cancel is computed again.
Moments in_float_where_safe(Builder& build, const Tensor& input, const Dims& dims, Expr epsilon) {
  const auto stored = [&](const Tensor& sums) {
    return convert(build.realize(sums), kDouble).body();
  };
  const Tensor rough = build.realize(mean_of(input, dims, true));
  const Expr count = cast(kDouble, integer(reduced_count(input, dims))),
             zero = constant(kDouble, 0);
  const Expr squares = stored(squares_around(build, input, rough, dims));
  const Expr error =
      epsilon ? zero : stored(sum_of(gaps_from(build, input, rough), dims, true)) / count;
  const Expr excess = epsilon ? zero : error * error * count;
  // Squares start to lose digits at 2^-126, so those of them that matter are whole above this.
  const Expr floor = (0x1p-90 - (epsilon ? cast(kDouble, epsilon) : zero)) * count;
  const Expr is_safe =
      is_finite(squares) & less_equal(floor, squares) & less_equal(excess * 2, squares);
  const auto choose = [&](Expr quick, const Tensor& exact) {
    return build.realize(
        map_elements(exact, [&](Expr slow) { return branch(is_safe, quick, slow); }));
  };
  const Tensor mean =
      choose(cast(kDouble, rough.body()) + error, mean_of(convert(input, kDouble), dims, true));
  return {mean, choose(squares - excess, squares_around(build, input, mean, dims))};
}

}  // namespace

Moments moments_of(Builder& build, const Tensor& input, const Dims& dims, Expr epsilon) {
  const Tensor values = build.reused(widen(input));
  return values.dtype() == DType::kFloat32 && !build.target().has_cheap_float64_sums
             ? in_float_where_safe(build, values, dims, epsilon)
             : in_double(build, values, dims);
}

}  // namespace ingot::compiler
