#include "compiler/operators/rules/softmax.h"

#include <algorithm>

#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

Tensor softmax_in_loops(Builder& build, const Tensor& input, int dim, SoftmaxKind kind) {
  const Tensor values = build.reused(widen(input));
  const DType dtype = values.dtype();
  const Tensor peak = build.realize(reduce(Reduction::kMaximum, values, {dim}, true));
  const Tensor shifted =
      build.map(dtype, {values, peak}, [](const std::vector<Expr>& x) { return x[0] - x[1]; });
  const Tensor powers =
      build.map(dtype, {shifted}, [](const std::vector<Expr>& x) { return function("exp", x); });
  const Tensor total = build.realize(reduce(Reduction::kSum, powers, {dim}, true));
  return build.map(input.dtype(), {shifted, powers, total, peak}, [&](const std::vector<Expr>& x) {
    if (kind == SoftmaxKind::kLogarithm) return x[0] - function("log", {x[2]});
    const Expr is_blank = kind == SoftmaxKind::kSafe ? equal(x[3], lowest(dtype)) : boolean(false);
    return select(is_blank, constant(dtype, 0), x[1] / x[2]);
  });
}

Tensor lower_softmax(Operator& op, SoftmaxKind kind) {
  Tensor input = convert(op.self(), op.optional_dtype("dtype").value_or(op.self().dtype()));
  if (op.flag("half_to_float")) input = widen(input);
  const int dim = op.dim("dim", input.rank());
  if (input.rank() == 0) return reshape(softmax(op.build, reshape(input, {1}), 0, kind), {});
  return softmax(op.build, input, dim, kind);
}

}  // namespace

Tensor softmax(Builder& build, const Tensor& input, int dim, SoftmaxKind kind) {
  // The kernel wants rows. Where other dimensions are further in, loops vectorize across them.
  Dims order = natural_order(input);
  const auto place = std::ranges::find(order, dim);
  if (place == order.end()) decline("the tensor lacks the dimension to normalize");
  const bool is_innermost =
      std::all_of(place + 1, order.end(), [&](int inner) { return input.size(inner) == 1; });
  if (kind == SoftmaxKind::kSafe || !is_innermost) return softmax_in_loops(build, input, dim, kind);
  std::rotate(place, place + 1, order.end());
  const Tensor result = try_kernel(build, &KernelChoices::softmax, permute(input, order),
                                   kind == SoftmaxKind::kLogarithm);
  if (!result) return softmax_in_loops(build, input, dim, kind);
  Dims inverse(order.size());
  for (int k = 0; k < input.rank(); ++k) inverse[order[k]] = k;
  return permute(result, inverse);
}

void add_softmax_rules(OperatorTable& table) {
  table.add("softmax _softmax special_softmax", kWorksAlongDims | kSoftmax,
            [](Operator& op) { return lower_softmax(op, SoftmaxKind::kPlain); });
  table.add("log_softmax _log_softmax special_log_softmax", kWorksAlongDims,
            [](Operator& op) { return lower_softmax(op, SoftmaxKind::kLogarithm); });
  table.add("_safe_softmax", kSoftmax,
            [](Operator& op) { return lower_softmax(op, SoftmaxKind::kSafe); });
}

}  // namespace ingot::compiler
