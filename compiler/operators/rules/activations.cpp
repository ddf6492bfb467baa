// Activation functions, built from the functions that have vector forms.
#include <cmath>
#include <numbers>

#include "compiler/operators/rules/elementwise.h"

namespace ingot::compiler {
namespace {

using enum Promotion;

Expr relu6(Expr x) { return clamp(x, number_like(x, 0), number_like(x, 6)); }
Expr hard_sigmoid(Expr x) { return relu6(x + 3) * (1.0 / 6); }
Expr leaky_relu(Expr x, Expr slope) { return select(is_positive(x), x, x * slope); }
Expr soft_plus(Expr x) { return math("log1p", math("exp", x)); }

Expr elu(Expr x, Expr alpha, Expr scale, Expr input_scale) {
  return select(is_positive(x), x * scale, math("expm1", x * input_scale) * (alpha * scale));
}

Expr selu(Expr x) {
  return elu(x, number_like(x, 1.6732632423543772), number_like(x, 1.0507009873554805),
             number_like(x, 1));
}

Expr soft_shrink(Expr x, Expr bound) {
  return select(less(bound, x), x - bound, select(less(x, -bound), x + bound, x * 0));
}

Results gelu(Operator& op) {
  return elementwise(kFloating, [&](Expr x) {
    const double scale = std::sqrt(2 / std::numbers::pi);
    const Expr step = op.text("approximate") == "tanh"
                          ? math("tanh", x * (x * x * (scale * 0.044715) + scale))
                          : math("erf", x * (std::numbers::sqrt2 / 2));
    return x * 0.5 * (step + 1);
  })(op);
}

/// One slope, or one for each channel.
Results prelu(Operator& op) {
  const Tensor input = op.self(), weight = op.tensor("weight");
  Shape shape(input.rank(), 1);
  if (input.rank() > 1) shape[1] = weight.elements();
  return map_as(op.build, input.dtype(), {input, reshape(weight, shape)}, leaky_relu);
}

Results glu(Operator& op) {
  const Tensor input = op.self();
  const int dim = op.dim("dim", input.rank());
  const Sym half = floor_div(input.size(dim), 2);
  op.build.require_equal(half * 2, input.size(dim), "glu needs an even size");
  return map_as(op.build, input.dtype(),
                {narrow(input, dim, 0, half), narrow(input, dim, half, half)},
                [](Expr x, Expr gate) { return x * math("sigmoid", gate); });
}

}  // namespace

void add_activation_rules(OperatorTable& table) {
  table.add("relu", kPointwise, elementwise(kCommon, positive_part));
  table.add("relu6", kPointwise, elementwise(kCommon, relu6));
  table.add("hardtanh", kPointwise, elementwise(kCommon, 1, clamp));
  table.add("threshold", kPointwise,
            elementwise(kCommon, 1, [](Expr x, Expr threshold, Expr value) {
              return select(less_equal(x, threshold), value, x);
            }));
  table.add("leaky_relu", kPointwise, elementwise(kFloating, 1, leaky_relu));
  table.add("_prelu_kernel", kPointwise, elementwise(kFloating, leaky_relu));
  table.add("prelu", prelu);
  table.add("elu", kPointwise, elementwise(kFloating, 1, elu));
  table.add("selu", kPointwise, elementwise(kFloating, selu));
  table.add("celu", kPointwise, elementwise(kFloating, 1, [](Expr x, Expr alpha) {
              return elu(x, alpha, number_like(x, 1), 1.0 / alpha);
            }));
  table.add("gelu", kPointwise, gelu);
  table.add("glu", glu);
  table.add("silu", kPointwise,
            elementwise(kFloating, [](Expr x) { return x * math("sigmoid", x); }));
  table.add("mish", kPointwise,
            elementwise(kFloating, [](Expr x) { return x * math("tanh", soft_plus(x)); }));
  table.add("softplus", kPointwise,
            elementwise(kFloating, 1, [](Expr x, Expr beta, Expr threshold) {
              return select(less(threshold, x * beta), x, soft_plus(x * beta) / beta);
            }));
  table.add("log_sigmoid log_sigmoid_forward", [](Operator& op) {
    // The second result is what the CPU's backward operator takes.
    return Results{
        elementwise(kFloating, log_sigmoid)(op).tensors[0],
        elementwise(kFloating, [](Expr x) { return math("exp", -magnitude(x)); })(op).tensors[0]};
  });
  table.add("hardsigmoid", kPointwise, elementwise(kFloating, hard_sigmoid));
  table.add("hardswish", kPointwise,
            elementwise(kFloating, [](Expr x) { return x * hard_sigmoid(x); }));
  table.add("hardshrink", kPointwise, elementwise(kExact, 1, [](Expr x, Expr bound) {
              return zero_where(less_equal(magnitude(x), bound), x);
            }));
  table.add("softshrink", kPointwise, elementwise(kFloating, 1, soft_shrink));
}

}  // namespace ingot::compiler
