// Normalization layers.
#include <limits>

#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/moments.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

using Elements = std::vector<Expr>;

Tensor mean_over(Builder& build, const Tensor& values, const Dims& dims) {
  return build.realize(mean_of(values, dims, true));
}

Tensor inverse_deviation(Builder& build, const Tensor& variance, Expr epsilon) {
  return build.map(compute_type(variance.dtype()), {variance}, [&](const Elements& x) {
    return 1.0 / function("sqrt", {x[0] + cast(x[0].dtype(), epsilon)});
  });
}

Tensor squared(Builder& build, const Tensor& values) {
  return build.map(values.dtype(), {values}, [](const Elements& x) { return x[0] * x[0]; });
}

/// The statistics keep their dimensions.
struct Normalized {
  Tensor values, mean, inverse_deviation;
};

Normalized normalize_by(Builder& build, const Tensor& values, Tensor mean, const Tensor& variance,
                        Expr epsilon) {
  const auto stored = [&](const Tensor& statistic) {
    return build.realize(convert(statistic, values.dtype()));
  };
  mean = stored(mean);
  const Tensor scale = stored(inverse_deviation(build, variance, epsilon));
  return {build.map(values.dtype(), {values, mean, scale},
                    [](const Elements& x) { return (x[0] - x[1]) * x[2]; }),
          mean, scale};
}

/// In two passes, which stays accurate where the mean is large.
Normalized normalize(Builder& build, const Tensor& input, const Dims& dims, Expr epsilon) {
  const Tensor values = build.reused(widen(input)), mean = mean_over(build, values, dims);
  const Tensor centered =
      build.map(values.dtype(), {values, mean}, [](const Elements& x) { return x[0] - x[1]; });
  return normalize_by(build, values, mean, mean_over(build, squared(build, centered), dims),
                      epsilon);
}

/// For batch and instance norms, whose statistics eager takes in float64.
Normalized normalize_channels(Operator& op, const Dims& dims) {
  const Tensor values = op.build.reused(widen(op.self()));
  const auto [mean, squares] = moments_of(op.build, values, dims, op.scalar("eps"));
  const Tensor variance = map_elements(squares, [&](Expr sum) {
    return sum / cast(sum.dtype(), integer(reduced_count(values, dims)));
  });
  return normalize_by(op.build, values, mean, variance, op.scalar("eps"));
}

Tensor affine(Builder& build, const Tensor& values, const Tensor& weight, const Tensor& bias) {
  return build.map(values.dtype(), {values, weight, bias}, [](const Elements& x) {
    const Expr scaled = x[1] ? x[0] * cast(x[0].dtype(), x[1]) : x[0];
    return x[2] ? scaled + cast(x[0].dtype(), x[2]) : scaled;
  });
}

/// An optional argument with an element for each channel, shaped to broadcast over the input.
Tensor per_channel(Operator& op, std::string_view argument) {
  if (!op.has(argument)) return {};
  const Tensor values = op.tensor(argument);
  return reshape(values, with(Shape(op.self().rank() - 1, 1), 0, values.elements()));
}

Tensor affine_per_channel(Operator& op, const Tensor& values) {
  return affine(op.build, values, per_channel(op, "weight"), per_channel(op, "bias"));
}

/// A statistic as result number `result`, if anything reads it.
Tensor statistic(Operator& op, int result, const Tensor& value) {
  if (!op.is_used(result)) return {};
  const Shape& shape = op.shape(result);
  if (element_count(shape) == 0) return full(op.dtype(result), shape, integer(0));
  return value ? reshape(value, shape) : Tensor();
}

Results lower_layer_norm(Operator& op) {
  const Tensor input = op.self(), weight = op.optional_tensor("weight"),
               bias = op.optional_tensor("bias");
  const int count = std::ssize(op.sizes("normalized_shape")), first = input.rank() - count;
  const Expr epsilon = op.scalar("eps");
  if (!op.is_used(1) && !op.is_used(2)) {
    if (const Tensor result =
            try_kernel(op.build, &KernelChoices::layer_norm, input, count, epsilon, weight, bias))
      return result;
  }
  const Normalized result = normalize(op.build, input, dims_from(first, input.rank()), epsilon);
  return {affine(op.build, result.values, weight, bias), statistic(op, 1, result.mean),
          statistic(op, 2, result.inverse_deviation)};
}

Results lower_rms_norm(Operator& op) {
  Builder& build = op.build;
  if (is_complex(op.self().dtype())) decline("complex numbers are not supported");
  const Tensor values = build.reused(widen(op.self()));
  const double unit = values.dtype() == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                                        : std::numeric_limits<float>::epsilon();
  const Dims dims =
      dims_from(values.rank() - std::ssize(op.sizes("normalized_shape")), values.rank());
  const Tensor scale = build.realize(
      inverse_deviation(build, mean_over(build, squared(build, values), dims),
                        op.has("eps") ? op.scalar("eps") : constant(DType::kFloat64, unit)));
  return {affine(build, affine(build, values, scale, {}), op.optional_tensor("weight"), {}),
          statistic(op, 1, scale)};
}

/// Where channels are innermost, a group is a few adjacent numbers of each pixel. So sums are first
/// taken for each channel, and each channel gets a copy of its group's statistics.
Normalized normalize_groups_by_channel(Builder& build, const Tensor& input, Sym groups,
                                       Expr epsilon) {
  const Tensor values = build.reused(widen(input));
  const Shape grouped = {input.size(0), groups, floor_div(input.size(1), groups)};
  const Shape channels = with(with(Shape(input.rank(), 1), 0, input.size(0)), 1, input.size(1));
  const auto over_groups = [&](const Tensor& terms) {
    return mean_over(build, reshape(mean_over(build, terms, dims_from(2, input.rank())), grouped),
                     {2});
  };
  const auto for_channels = [&](const Tensor& statistic) {
    return reshape(build.dense(expand(statistic, grouped)).tensor(), channels);
  };
  const Tensor mean = over_groups(values);
  const Tensor centered = build.map(values.dtype(), {values, for_channels(mean)},
                                    [](const Elements& x) { return x[0] - x[1]; });
  const Tensor scale =
      build.realize(inverse_deviation(build, over_groups(squared(build, centered)), epsilon));
  return {build.map(values.dtype(), {centered, for_channels(scale)},
                    [](const Elements& x) { return x[0] * x[1]; }),
          mean, scale};
}

Results lower_group_norm(Operator& op) {
  const Tensor input = op.self();
  const Sym groups = op.size(op.has("group") ? "group" : "num_groups");
  const Tensor split =
      reshape(input, inserted(with(input.shape(), 1, floor_div(input.size(1), groups)), 1, groups));
  const bool has_channels_last = input.rank() > 2 && natural_order(input).back() == 1;
  const Normalized result =
      has_channels_last ? normalize_groups_by_channel(op.build, input, groups, op.scalar("eps"))
                        : normalize(op.build, split, dims_from(2, split.rank()), op.scalar("eps"));
  return {affine_per_channel(op, reshape(result.values, input.shape())),
          statistic(op, 1, result.mean), statistic(op, 2, result.inverse_deviation)};
}

/// One multiply-add for each element, with the factors worked out for each channel.
Tensor apply_running_statistics(Operator& op) {
  if (!op.has("running_mean") || !op.has("running_var")) decline("it has no running statistics");
  Builder& build = op.build;
  const Tensor deviation =
      inverse_deviation(build, per_channel(op, "running_var"), op.scalar("eps"));
  const Tensor scale = build.reused(affine(build, deviation, per_channel(op, "weight"), {}));
  const Tensor negated = build.map(scale.dtype(), {per_channel(op, "running_mean")},
                                   [](const Elements& x) { return -x[0]; });
  return affine(build, widen(op.self()), scale,
                affine(build, negated, scale, per_channel(op, "bias")));
}

Results lower_batch_norm(Operator& op) {
  // PyTorch lets an empty input through, even one without channels.
  const bool is_empty = op.self().elements() == 0;
  if (is_empty || !(op.flag("training") || op.name().starts_with("_batch_norm_with"))) {
    return {is_empty ? op.self() : apply_running_statistics(op), statistic(op, 1, {}),
            statistic(op, 2, {})};
  }
  Dims dims = all_dims(op.self().rank());
  std::erase(dims, 1);
  const Normalized result = normalize_channels(op, dims);

  return {affine_per_channel(op, result.values), statistic(op, 1, result.mean),
          statistic(op, 2, result.inverse_deviation)};
}

Tensor lower_instance_norm(Operator& op) {
  if (!op.flag("use_input_stats")) return apply_running_statistics(op);
  return affine_per_channel(op, normalize_channels(op, dims_from(2, op.self().rank())).values);
}

Results lower_weight_norm(Operator& op) {
  Builder& build = op.build;
  const Tensor direction = build.reused(widen(op.self()));
  Dims dims = all_dims(direction.rank());
  if (op.integer("dim") != -1) std::erase(dims, op.dim("dim", direction.rank()));
  const Tensor norm = build.realize(
      build.map(direction.dtype(), {reduce(Reduction::kSum, squared(build, direction), dims, true)},
                [](const Elements& x) { return function("sqrt", x); }));
  const Tensor scale = build.map(norm.dtype(), {op.tensor("g"), norm},
                                 [](const Elements& x) { return x[0] / x[1]; });
  return {affine(build, direction, scale, {}), statistic(op, 1, norm)};
}

}  // namespace

void add_normalization_rules(OperatorTable& table) {
  table.add("layer_norm native_layer_norm", kWorksAlongDims, lower_layer_norm);
  table.add("rms_norm _fused_rms_norm", kWorksAlongDims, lower_rms_norm);
  table.add("group_norm native_group_norm", lower_group_norm);
  // New running statistics get nodes of their own: see running_statistics.h.
  table.add(
      "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
      "_native_batch_norm_legit_functional _batch_norm_no_update "
      "_batch_norm_with_update_functional",
      kBatchNorm, lower_batch_norm);
  table.add("_batch_norm_impl_index cudnn_batch_norm miopen_batch_norm", kBatchNorm);
  table.add("instance_norm", lower_instance_norm);
  table.add("_weight_norm _weight_norm_interface", kNeverRaisesOnReals, lower_weight_norm);
}

}  // namespace ingot::compiler
