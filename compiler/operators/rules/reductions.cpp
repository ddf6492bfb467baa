// Sums, extremes and statistics over some dimensions of a tensor.
#include "compiler/operators/rules/reductions.h"

#include <algorithm>
#include <cmath>
#include "compiler/operators/rules/moments.h"

namespace ingot::compiler {
namespace {

Dims dims_of(const Operator& op) { return reduced_dims(op, op.self().rank()); }

/// Over the dimensions that the operator's arguments name.
Tensor reduce_as_asked(const Operator& op, Reduction reduction, const Tensor& tensor) {
  return reduce(reduction, tensor, dims_of(op), op.flag("keepdim"));
}

/// The operand in the type of the result, which is what sums and products work in.
Tensor accumulated(const Operator& op) { return convert(op.self(), op.dtype()); }
Tensor without_nans(const Tensor& tensor) {
  return map_elements(tensor, [](Expr x) { return zero_where(is_nan(x), x); });
}

Results nan_mean(Operator& op) {
  const Tensor input = op.build.reused(accumulated(op));
  const Tensor counted = map_elements(input, [](Expr x) { return cast(x.dtype(), ~is_nan(x)); });
  return map_as(op.build, op.dtype(),
                {reduce_as_asked(op, Reduction::kSum, without_nans(input)),
                 reduce_as_asked(op, Reduction::kSum, counted)},
                [](Expr sum, Expr count) { return sum / count; });
}

Results sum_to_size(Operator& op) {
  const Tensor input = accumulated(op);
  const int added = input.rank() - static_cast<int>(op.shape().size());
  Dims dims = all_dims(input.rank());
  std::erase_if(dims, [&](int dim) { return dim >= added && op.shape()[dim - added] != 1; });
  return reshape(sum_of(input, dims, true), op.shape());
}

Results trace(Operator& op) {
  const Tensor matrix = accumulated(op);
  return sum_of({op.dtype(),
                 {min(matrix.size(0), matrix.size(1))},
                 [&](const Indices& index) { return matrix.at({index[0], index[0]}); }},
                {0});
}

Rule quantifier(Reduction reduction) {
  return [=](Operator& op) {
    Tensor truths = convert(op.self(), DType::kBool);
    // Unlike the other reductions, these take an empty list at its word.
    if (op.has("dim") && op.scalars("dim").empty()) return truths;
    return reduce_as_asked(op, reduction, truths);
  };
}

Tensor extreme(Operator& op, Reduction reduction, const Tensor& tensor, bool keep_dims) {
  if (is_complex(tensor.dtype())) decline("complex numbers have no order");
  op.build.require(less(0, reduced_count(tensor, dims_of(op))),
                   "an empty tensor has no least or greatest element");
  return reduce(reduction, tensor, dims_of(op), keep_dims);
}

Rule extreme_value(Reduction reduction) {
  return [=](Operator& op) { return extreme(op, reduction, op.self(), op.flag("keepdim")); };
}

Results both_extremes(Operator& op) {
  const Tensor input = op.build.reused(op.self());
  return {extreme(op, Reduction::kMinimum, input, op.flag("keepdim")),
          extreme(op, Reduction::kMaximum, input, op.flag("keepdim"))};
}

/// The extreme, then the least position that holds it: two reductions, which both vectorize.
Results extreme_and_position(Operator& op, Reduction reduction) {
  const Tensor input = op.build.realize(op.self());
  const Dims dims = dims_of(op);
  const Tensor best = op.build.realize(extreme(op, reduction, input, true));
  const Sym count = reduced_count(input, dims);
  // Positions as wide as the elements fit the same vectors.
  const bool fits_float = input.body().dtype() == DType::kFloat32 && known_le(count, 1 << 24);
  const DType dtype = fits_float ? DType::kFloat32 : DType::kInt64;
  const Tensor positions(dtype, input.shape(), [&](const Indices& index) {
    Sym position;
    for (const int dim : dims) position = position * input.size(dim) + index[dim];
    const Expr x = input.body(), is_best = equal(x, expand(best, input.shape()).body()) | is_nan(x);
    return select(is_best, cast(dtype, integer(position)), highest(dtype));
  });
  return {reshape(best, op.shape()), reduce_as_asked(op, Reduction::kMinimum, positions)};
}

Rule extreme_with_position(Reduction reduction) {
  return [=](Operator& op) {
    return op.is_used(1) ? extreme_and_position(op, reduction) : extreme_value(reduction)(op);
  };
}

Rule extreme_position(Reduction reduction) {
  return [=](Operator& op) { return extreme_and_position(op, reduction).tensors[1]; };
}

/// var, std, var_mean and std_mean.
Results spread(Operator& op) {
  const Tensor input = op.self();
  const Dims dims = dims_of(op);
  const auto [mean, squares] = moments_of(op.build, input, dims);
  const Expr correction = op.has("correction")
                              ? op.scalar("correction")
                              : boolean(!op.has("unbiased") || op.flag("unbiased"));
  const Expr freedom = positive_part(cast(DType::kFloat64, integer(reduced_count(input, dims))) -
                                     cast(DType::kFloat64, correction));
  const Tensor result = map_elements(reshape(squares, op.shape()), [&](Expr sum) {
    const Expr variance = sum / freedom;
    return op.name().starts_with("std") ? math("sqrt", variance) : variance;
  });
  return {result, reshape(mean, result.shape())};
}

}  // namespace

Dims reduced_dims(const Operator& op, int rank) {
  const Dims dims = op.has("dim") && rank > 0 ? op.dims("dim", rank) : Dims();
  return dims.empty() ? all_dims(rank) : dims;
}

Sym reduced_count(const Tensor& tensor, const Dims& dims) {
  Sym count = 1;
  for (const int dim : dims) count *= tensor.size(dim);
  return count;
}

Tensor map_elements(const Tensor& tensor, const std::function<Expr(Expr)>& formula) {
  const Expr element = formula(tensor.body());
  return {element.dtype(), tensor.shape(), [&](const Indices&) { return element; }};
}

Tensor mean_of(const Tensor& tensor, const Dims& dims, bool keep_dims) {
  if (is_whole(tensor.dtype())) decline("a mean needs floating-point numbers");
  return map_elements(sum_of(tensor, dims, keep_dims), [&](Expr sum) {
    return sum / cast(sum.dtype(), integer(reduced_count(tensor, dims)));
  });
}

Tensor log_sum_exp(Builder& build, const Tensor& tensor, const Dims& dims) {
  const Tensor input = build.reused(widen(tensor));
  const Tensor greatest = reduce(Reduction::kMaximum, map_elements(input, real_part), dims, true);
  const Tensor shift =
      build.realize(map_elements(greatest, [](Expr x) { return zero_where(is_infinite(x), x); }));
  const Tensor terms = map_as(build, input.dtype(), {input, shift},
                              [](Expr x, Expr by) { return math("exp", x - by); });
  return map_as(build, input.dtype(), {sum_of(terms, dims, true), shift},
                [](Expr sum, Expr by) { return math("log", sum) + by; });
}

Expr reduce_all(Builder& build, Reduction reduction, const Tensor& tensor) {
  return build.realize(reduce(reduction, tensor, all_dims(tensor.rank()), false)).at({});
}

Tensor vector_norm(const Tensor& tensor, double order, const Dims& dims, bool keep_dims) {
  if (std::isinf(order)) {
    const Reduction reduction = order > 0 ? Reduction::kMaximum : Reduction::kMinimum;
    return map_elements(reduce(reduction, map_elements(tensor, magnitude), dims, keep_dims),
                        positive_part);
  }
  const Tensor terms = map_elements(tensor, [&](Expr x) {
    const DType dtype = real_type(x.dtype());
    if (order == 0) return cast(dtype, ~is_zero(x));
    return order == 2 ? squared_magnitude(x) : power(magnitude(x), constant(dtype, order));
  });
  return map_elements(sum_of(terms, dims, keep_dims), [&](Expr sum) {
    return order == 0 ? sum : power(sum, number_like(sum, 1 / order));
  });
}

void add_reduction_rules(OperatorTable& table) {
  using enum Reduction;
  table.add("sum", kWorksAlongDims,
            [](Operator& op) { return reduce_as_asked(op, kSum, accumulated(op)); });
  table.add("prod", [](Operator& op) { return reduce_as_asked(op, kProduct, accumulated(op)); });
  table.add("mean", kWorksAlongDims,
            [](Operator& op) { return mean_of(accumulated(op), dims_of(op), op.flag("keepdim")); });
  table.add("nansum", [](Operator& op) {
    return reduce_as_asked(op, kSum, convert(without_nans(op.self()), op.dtype()));
  });
  table.add("nanmean", nan_mean);
  table.add("count_nonzero", [](Operator& op) {
    return reduce_as_asked(op, kSum, convert(convert(op.self(), DType::kBool), op.dtype()));
  });
  table.add("sum_to_size", kMayReturnOperand, sum_to_size);
  table.add("trace", trace);
  table.add("all _is_all_true", quantifier(kMinimum));
  table.add("any _is_any_true", quantifier(kMaximum));
  table.add("amin min.default", extreme_value(kMinimum));
  table.add("amax max.default", extreme_value(kMaximum));
  table.add("aminmax _aminmax", both_extremes);
  table.add("min.dim", extreme_with_position(kMinimum));
  table.add("max.dim", extreme_with_position(kMaximum));
  table.add("argmin", extreme_position(kMinimum));
  table.add("argmax", extreme_position(kMaximum));
  table.add("var std var_mean std_mean", spread);
  table.add("logsumexp special_logsumexp", [](Operator& op) {
    return reshape(log_sum_exp(op.build, accumulated(op), dims_of(op)), op.shape());
  });
}

}  // namespace ingot::compiler
