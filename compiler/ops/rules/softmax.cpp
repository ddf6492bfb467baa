#include "compiler/ops/rules/softmax.h"

#include <algorithm>

#include "compiler/ops/rules.h"
#include "compiler/ops/rules/cuda.h"
#include "compiler/ops/rules/matmul.h"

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
  if (targets_cuda(build) || !suits_kernels(input) || kind == SoftmaxKind::kSafe || !is_innermost)
    return softmax_in_loops(build, input, dim, kind);
  std::rotate(place, place + 1, order.end());
  const Tensor arranged = permute(input, order);
  const Strided rows = as_rows(build, arranged, 1);
  Call call{"softmax",
            "ingot::Softmax",
            {field("rows", rows.shape[0]),
             field("columns", rows.shape[1]),
             {"input", rows.reading()},
             field("row_stride", rows.strides[0])}};
  if (kind == SoftmaxKind::kLogarithm) call.fields.push_back({"logarithm", boolean(true)});
  call.flops = 5 * input.elements();
  Dims inverse(order.size());
  for (int k = 0; k < input.rank(); ++k) inverse[order[k]] = k;
  return permute(build.kernel(call, input.dtype(), arranged.shape()), inverse);
}

void add_softmax_rules(Rules& rules) {
  rules.add("softmax _softmax special_softmax",
            [](Operator& op) { return lower_softmax(op, SoftmaxKind::kPlain); });
  rules.add("log_softmax _log_softmax special_log_softmax",
            [](Operator& op) { return lower_softmax(op, SoftmaxKind::kLogarithm); });
  rules.add("_safe_softmax", [](Operator& op) { return lower_softmax(op, SoftmaxKind::kSafe); });
}

}  // namespace ingot::compiler
