// The backward operators of activations, softmax and losses. Each formula's first operand is the
// gradient of the forward result.
#include <cmath>
#include <numbers>

#include "compiler/operators/rules/conversions.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

Rule gradient(const Formula& formula) { return elementwise(Promotion::kFloating, 2, formula); }

Expr sigmoid(Expr x) { return math("sigmoid", x); }
Expr leaky(Expr g, Expr x, Expr slope) { return select(is_positive(x), g, g * slope); }

Results gelu_gradient(Operator& op) {
  return gradient([&](Expr g, Expr x) {
    const double scale = std::sqrt(2 / std::numbers::pi), bend = scale * 0.044715;
    if (op.text("approximate") != "tanh") {
      return g * ((math("erf", x * (std::numbers::sqrt2 / 2)) + 1) * 0.5 +
                  x * math("exp", x * x * -0.5) * (scale / 2));
    }
    const Expr step = math("tanh", x * (x * x * bend + scale));
    return g * ((step + 1) * 0.5 + x * 0.5 * (1.0 - step * step) * (x * x * (3 * bend) + scale));
  })(op);
}

Results elu_gradient(Operator& op) {
  const double scale = op.real("scale"), rate = op.real("input_scale"),
               floor = op.real("alpha") * scale;
  return map_as(
      op.build, op.dtype(), {op.self(), op.tensor("self_or_result")}, [&](Expr g, Expr x) {
        const Expr slope = op.flag("is_result") ? x + floor : math("exp", x * rate) * floor;
        return select(less_equal(x, number_like(x, 0)), g * rate * slope, g * scale);
      });
}

Results glu_gradient(Operator& op) {
  const Tensor input = op.build.reused(op.tensor("self")), g = op.build.reused(op.self());
  const int dim = op.dim("dim", input.rank());
  const Sym half = g.size(dim);
  op.build.require_equal(2 * half, input.size(dim), "glu needs an even size");
  const Tensor gate = op.build.reused(map_elements(narrow(input, dim, half, half), sigmoid));
  return concatenate(
      op.build,
      {map_as(op.build, op.dtype(), {g, gate}, [](Expr y, Expr open) { return y * open; }),
       map_as(op.build, op.dtype(), {g, gate, narrow(input, dim, 0, half)},
              [](Expr y, Expr open, Expr x) { return (1.0 - open) * open * x * y; })},
      dim);
}

Results glu_tangent(Operator& op) {
  const Tensor y = op.self(), tangent = op.build.reused(op.tensor("dx"));
  const int dim = op.dim("dim", y.rank());
  const Sym half = y.size(dim);
  const Tensor input = op.build.broadcast(op.tensor("x"), with(y.shape(), dim, 2 * half));
  op.build.require_equal(2 * half, tangent.size(dim), "glu needs an even size");
  return map_as(op.build, op.dtype(),
                {y, narrow(input, dim, half, half), narrow(tangent, dim, 0, half),
                 narrow(tangent, dim, half, half)},
                [](Expr output, Expr gate, Expr of_x, Expr of_gate) {
                  return of_x * sigmoid(gate) + output * of_gate * (1.0 - sigmoid(gate));
                });
}

Results prelu_gradient(Operator& op) {
  const std::vector<Tensor> operands = {op.self(), op.tensor("self"), op.tensor("weight")};
  return {map_as(op.build, op.dtype(), operands, leaky),
          map_as(op.build, op.dtype(), operands,
                 [](Expr g, Expr x, Expr /*slope*/) { return zero_where(is_positive(x), g * x); })};
}

Results softmax_gradient(Operator& op) {
  const Tensor g = op.build.reused(widen(at_least_1d(op.self()))),
               y = op.build.reused(widen(at_least_1d(op.tensor("output"))));
  const bool is_logarithm = op.name() == "_log_softmax_backward_data";
  const Tensor terms =
      is_logarithm ? g : map_as(op.build, g.dtype(), {g, y}, [](Expr a, Expr b) { return a * b; });
  const Tensor totals = op.build.realize(sum_of(terms, {op.dim("dim", g.rank())}, true));
  return reshape(map_as(op.build, g.dtype(), {g, y, totals},
                        [&](Expr each, Expr output, Expr total) {
                          return is_logarithm ? each - math("exp", output) * total
                                              : (each - total) * output;
                        }),
                 op.self().shape());
}

constexpr std::int64_t kMeanReduction = 1;

/// `slope` takes the input, the target and the argument `extra`.
Rule loss_gradient(const char* extra, Expr (*slope)(Expr, Expr, Expr)) {
  return [=](Operator& op) {
    const Tensor input = op.tensor("self");
    return map_as(op.build, op.dtype(),
                  {op.self(), input, op.tensor("target"), op.optional_tensor(extra)},
                  [&](Expr g, Expr x, Expr target, Expr parameter) {
                    const Expr result = slope(x, target, parameter) * g;
                    if (op.integer("reduction") != kMeanReduction) return result;
                    return result / cast(x.dtype(), integer(input.elements()));
                  });
  };
}

Results likelihood_gradient(Operator& op) {
  Builder& build = op.build;
  const Shape shape = op.tensor("self").shape();
  const int dim = shape.size() > 1 ? 1 : 0;
  const Shape samples = without(shape, dim);
  const Tensor g = build.broadcast(build.reused(op.self()), samples),
               targets =
                   reshape(build.reused(convert(op.tensor("target"), DType::kInt64)), samples),
               weights = build.reused(op.optional_tensor("weight"));
  const Expr total = build.only_element(op.tensor("total_weight"));
  return Tensor(op.dtype(), shape, [&](const Indices& index) {
    const Expr target = targets.at(without(index, dim));
    Expr value = -g.at(without(index, dim));
    if (op.integer("reduction") == kMeanReduction) value = value / total;
    if (weights) value = value * weights.at({index[dim]});
    return zero_where(
        ~equal(target, integer(index[dim])) | equal(target, op.scalar("ignore_index")), value);
  });
}

void add_losses(OperatorTable& table) {
  table.add("mse_loss_backward",
            loss_gradient("", [](Expr x, Expr y, Expr) { return (x - y) * 2; }));
  table.add("smooth_l1_loss_backward", loss_gradient("beta", [](Expr x, Expr y, Expr beta) {
              return select(less_equal(beta, magnitude(x - y)), sign(x - y), (x - y) / beta);
            }));
  table.add("huber_loss_backward", loss_gradient("delta", [](Expr x, Expr y, Expr delta) {
              return clamp(x - y, -delta, delta);
            }));
  table.add("binary_cross_entropy_backward",
            loss_gradient("weight", [](Expr x, Expr y, Expr weight) {
              const Expr slope = (x - y) / maximum((1.0 - x) * x, number_like(x, 1e-12));
              return weight ? slope * weight : slope;
            }));
  table.add("soft_margin_loss_backward",
            loss_gradient("", [](Expr x, Expr y, Expr) { return -y * sigmoid(-x * y); }));
  table.add("nll_loss_backward nll_loss2d_backward", likelihood_gradient);
}

}  // namespace

void add_pointwise_gradient_rules(OperatorTable& table) {
  const auto add = [&](const char* names, const Formula& formula) {
    table.add(names, kPointwise, gradient(formula));
  };
  add("threshold_backward",
      [](Expr g, Expr x, Expr threshold) { return zero_where(less_equal(x, threshold), g); });
  add("hardtanh_backward", [](Expr g, Expr x, Expr low, Expr high) {
    return zero_where(less_equal(x, low) | less_equal(high, x), g);
  });
  add("hardshrink_backward softshrink_backward",
      [](Expr g, Expr x, Expr bound) { return zero_where(less_equal(magnitude(x), bound), g); });
  add("leaky_relu_backward", leaky);
  add("sigmoid_backward", [](Expr g, Expr y) { return g * conjugate((1.0 - y) * y); });
  add("tanh_backward", [](Expr g, Expr y) { return g * conjugate(1.0 - y * y); });
  add("silu_backward",
      [](Expr g, Expr x) { return g * sigmoid(x) * (x * (1.0 - sigmoid(x)) + 1); });
  add("mish_backward", [](Expr g, Expr x) {
    const Expr step = math("tanh", math("log1p", math("exp", x)));
    return g * (step + x * sigmoid(x) * (1.0 - step * step));
  });
  add("softplus_backward", [](Expr g, Expr x, Expr beta, Expr threshold) {
    return select(less(threshold, x * beta), g, g * sigmoid(x * beta));
  });
  add("hardsigmoid_backward",
      [](Expr g, Expr x) { return zero_where(~less(magnitude(x), number_like(x, 3)), g / 6); });
  add("hardswish_backward", [](Expr g, Expr x) {
    return zero_where(less_equal(x, number_like(x, -3)),
                      select(less(x, number_like(x, 3)), g * (x / 3 + 0.5), g));
  });
  add("logit_backward", [](Expr g, Expr x, Expr margin) {
    const Expr low = margin ? margin : number_like(x, 0);
    return select(less(x, low) | less(1.0 - low, x), number_like(x, margin ? 0 : NAN),
                  g / (x * (1.0 - x)));
  });
  table.add("log_sigmoid_backward", gradient([](Expr g, Expr x) { return g * sigmoid(-x); }));
  table.add("gelu_backward", kPointwise, gelu_gradient);
  table.add("elu_backward", kPointwise, elu_gradient);
  table.add("glu_backward", glu_gradient);
  table.add("glu_jvp", glu_tangent);
  table.add("_prelu_kernel_backward", prelu_gradient);
  table.add("_softmax_backward_data _log_softmax_backward_data", softmax_gradient);
  add_losses(table);
}

}  // namespace ingot::compiler
