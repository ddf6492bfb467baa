// The backward operators of norms and of indexing, and a convolution's for its weight and bias.
#include "compiler/operators/rules/convolution.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {
namespace {

Expr times(Expr a, Expr b) { return b ? a * b : a; }

/// A norm whose operands all broadcast to the shape of its input.
struct Norm {
  Tensor gradient, input;
  Tensor mean;  ///< Absent for an RMS norm.
  Tensor inverse_deviation, weight;
  Dims normalized;  ///< Empty if the statistics are constants.
  Dims shared;      ///< Those that the weight does not vary along.
};

/// The gradients of the input, the weight and the bias.
Results norm_gradients(Operator& op, const Norm& norm) {
  Builder& build = op.build;
  const Tensor g = build.reused(widen(norm.gradient));
  const DType dtype = g.dtype();
  const auto product = [&](const Tensor& a, const Tensor& b) {
    return map_as(build, dtype, {a, b}, times);
  };
  const Tensor standard =
      map_as(build, dtype, {build.reused(norm.input), norm.mean, norm.inverse_deviation},
             [](Expr x, Expr mean, Expr scale) { return (mean ? x - mean : x) * scale; });
  Tensor inner = product(g, norm.weight);
  if (!norm.normalized.empty() && op.is_used(0)) {
    const auto mean = [&](const Tensor& terms) {
      return build.realize(mean_of(terms, norm.normalized, true));
    };
    inner = map_as(
        build, dtype,
        {inner, standard, mean(product(inner, standard)), norm.mean ? mean(inner) : Tensor()},
        [](Expr each, Expr x, Expr slope, Expr shift) {
          return (shift ? each - shift : each) - x * slope;
        });
  }
  std::vector<Tensor> results = {product(inner, norm.inverse_deviation),
                                 sum_of(product(g, standard), norm.shared), sum_of(g, norm.shared)};
  for (int k = 0; k < std::ssize(results); ++k) {
    if (!op.is_used(k)) {
      results[k] = {};
      continue;
    }
    build.require_equal(results[k].elements(), element_count(op.shape(k)),
                        "a gradient must fit its tensor");
    results[k] = reshape(results[k], op.shape(k));
  }
  return results;
}

/// Absent if the argument is.
Tensor shaped(Operator& op, std::string_view argument, const Shape& shape) {
  if (!op.has(argument)) return {};
  op.build.require_equal(op.tensor(argument).elements(), element_count(shape),
                         "an operand must fit the norm's input");
  return reshape(op.tensor(argument), shape);
}

Results layer_norm(Operator& op) {
  const Tensor input = op.tensor("input");
  const int first = input.rank() - static_cast<int>(op.sizes("normalized_shape").size());
  const Shape rows = joined(input.shape().first(first), Shape(input.rank() - first, 1));
  return norm_gradients(
      op, {op.self(), input, shaped(op, "mean", rows), shaped(op, "rstd", rows),
           op.optional_tensor("weight"), dims_from(first, input.rank()), all_dims(first)});
}

Results group_norm(Operator& op) {
  const Tensor input = op.tensor("input");
  const Sym batch = input.size(0), groups = op.size("group"),
            members = floor_div(input.size(1), groups);
  const Shape split = joined({batch, groups, members}, input.shape().without_first(2)),
              ones(input.rank() - 2, 1);
  Dims shared = dims_from(2, input.rank() + 1);
  shared[0] = 0;
  return norm_gradients(op, {shaped(op, "grad_out", split), shaped(op, "input", split),
                             shaped(op, "mean", joined({batch, groups, 1}, ones)),
                             shaped(op, "rstd", joined({batch, groups, 1}, ones)),
                             shaped(op, "weight", joined({1, groups, members}, ones)),
                             dims_from(2, input.rank() + 1), shared});
}

Results batch_norm(Operator& op) {
  const Tensor input = op.tensor("input");
  const Shape channels = with(Shape(input.rank(), 1), 1, input.size(1));
  Dims others = all_dims(input.rank());
  std::erase(others, 1);
  const bool is_training = op.flag("train") || op.flag("update");
  const Tensor saved = shaped(op,
                              !is_training         ? "running_var"
                              : op.has("save_var") ? "save_var"
                                                   : "save_invstd",
                              channels);
  if (!saved) decline("it has no statistics");
  const Tensor scale = is_training ? saved : map_elements(widen(saved), [&](Expr variance) {
    return 1.0 / math("sqrt", variance + op.real("eps"));
  });
  return norm_gradients(
      op, {op.self(), input, shaped(op, is_training ? "save_mean" : "running_mean", channels),
           scale, shaped(op, "weight", channels), is_training ? others : Dims(), others});
}

Results weight_norm(Operator& op) {
  Builder& build = op.build;
  const Tensor g = build.reused(widen(op.self())), direction = build.reused(op.tensor("saved_v")),
               norms = op.tensor("saved_norms");
  Dims others = all_dims(g.rank());
  std::erase(others, op.dim("dim", g.rank()));
  const Tensor dots = sum_of(map_as(build, g.dtype(), {g, direction}, times), others, true);
  const Tensor along = build.realize(
      map_as(build, g.dtype(), {dots, norms}, [](Expr dot, Expr norm) { return dot / norm; }));
  return {map_as(build, g.dtype(), {g, direction, op.tensor("saved_g"), norms, along},
                 [](Expr each, Expr v, Expr gain, Expr norm, Expr share) {
                   return gain / norm * (each - v * share / norm);
                 }),
          along};
}

Tensor select_gradient(Operator& op) {
  const Shape shape = op.sizes("input_sizes");
  const int dim = op.dim("dim", static_cast<int>(shape.size()));
  const Tensor g = op.build.broadcast(op.build.reused(op.self()), without(shape, dim));
  return {g.dtype(), shape, [&](const Indices& index) {
            const Expr is_picked = equal(index[dim], op.size("index")) |
                                   equal(index[dim] - shape[dim], op.size("index"));
            return zero_where(~is_picked, g.at(without(index, dim)));
          }};
}

Tensor unfold_gradient(Operator& op) {
  const Shape shape = op.sizes("input_sizes");
  const Tensor g = op.build.reused(op.self());
  if (shape.empty()) return sum_of(g, all_dims(g.rank()));
  const int dim = op.dim("dim", static_cast<int>(shape.size()));
  const Sym size = g.size(-1), step = op.size("step");
  return {g.dtype(), with(g.shape().without_last(1), dim, shape[dim]), [&](const Indices& index) {
            const Sym last = floor_div(index[dim], step);
            return sum_over({ceil_div(size, step)}, [&](const Indices& back) {
              const Sym window = last - back[0], place = mod(index[dim], step) + back[0] * step;
              const Expr value = g.at(joined(with(index, dim, window), {place}));
              return branch(is_inside(window, g.size(dim)) & less(place, size), value,
                            number_like(value, 0));
            });
          }};
}

Tensor embedding_gradient(Operator& op) {
  Builder& build = op.build;
  const Tensor indices = build.reused(convert(op.tensor("indices"), DType::kInt64));
  const auto summed = [&](const Tensor& values) {
    const Shape shape = {op.size("num_weights"), values.size(-1)};
    const Strided sums = build.copy_of(full(values.dtype(), shape, integer(0)));
    const Selection rows = select_slices(build, shape, 0, indices, Negative::kFails);
    scatter(build, sums, rows, build.broadcast(values, rows.shape), Reduction::kSum);
    return sums.tensor();
  };
  const Tensor sums = summed(widen(op.self()));
  const Tensor counts =
      op.flag("scale_grad_by_freq") ? summed(full(sums.dtype(), {1}, integer(1))) : Tensor();
  return {sums.dtype(), sums.shape(), [&](const Indices& index) {
            Expr sum = sums.at(index);
            if (counts) sum = sum / maximum(counts.at({index[0], 0}), number_like(sum, 1));
            return zero_where(equal(index[0], op.size("padding_idx")), sum);
          }};
}

/// The product of each output pixel's gradient and its patch. For a transposed convolution, the
/// input and the gradient change places.
Tensor filter_gradient(Operator& op) {
  Builder& build = op.build;
  const Shape filters = op.tensor("weight").shape();
  const int rank = static_cast<int>(filters.size());
  const auto channels_last = [&](const Tensor& images) {
    return build.reused(widen(permute(images, dims_moving(rank, 1, rank - 1))));
  };
  Tensor images = channels_last(op.tensor("input")), g = channels_last(op.self());
  if (op.flag("transposed")) std::swap(images, g);
  const Sym groups = op.size("groups"), inputs = filters[1],
            outputs = floor_div(filters[0], groups);
  build.require(equal(images.size(-1), groups * inputs) & equal(g.size(-1), groups * outputs) &
                    equal(images.size(0), g.size(0)),
                "the gradient must fit the convolution");
  const Shape taps = filters.without_first(2), pixels = g.shape().without_last(1);
  ConvolutionLayer conv{
      images, full(images.dtype(), joined(joined({groups}, taps), {inputs, outputs}), integer(0))};
  for (int dim = 0; dim < rank - 2; ++dim) {
    const auto option = [&](std::string_view name) {
      return spatial_sizes(op, name, rank - 2)[dim];
    };
    conv.windows.push_back({images.size(dim + 1), g.size(dim + 1), taps[dim], option("stride"),
                            option("padding"), option("dilation")});
  }
  const Tensor patches(images.dtype(), joined(joined({groups}, pixels), joined(taps, {inputs})),
                       [&](const Indices& index) {
                         return conv.padded_input(images, index.between(1, rank),
                                                  index.without_first(rank), index[0]);
                       });
  const Sym count = element_count(pixels);
  const Tensor sums =
      matmul(build, permute(reshape(g, {count, groups, outputs}), {1, 2, 0}),
             reshape(build.dense(patches).tensor(), {groups, count, element_count(taps) * inputs}));
  return permute(reshape(sums, joined(joined({filters[0]}, taps), {inputs})),
                 dims_moving(rank, rank - 1, 1));
}

/// The input's gradient is a convolution, which expand_composites has split off.
Results convolution_gradients(Operator& op) {
  Dims others = all_dims(op.self().rank());
  std::erase(others, 1);
  return {{}, op.is_used(1) ? filter_gradient(op) : Tensor(), sum_of(op.self(), others)};
}

}  // namespace

void add_layer_gradient_rules(OperatorTable& table) {
  table.add("native_layer_norm_backward _fused_rms_norm_backward", layer_norm);
  table.add("native_group_norm_backward", group_norm);
  table.add("native_batch_norm_backward batch_norm_backward", batch_norm);
  table.add("_weight_norm_interface_backward", weight_norm);
  table.add("select_backward", select_gradient);
  table.add("unfold_backward", unfold_gradient);
  table.add("embedding_backward embedding_dense_backward", embedding_gradient);
  table.add("convolution_backward", convolution_gradients);
}

}  // namespace ingot::compiler
