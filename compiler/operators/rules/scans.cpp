// Running totals and extremes along one dimension, and the differences that undo a running sum.
#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

/// Memory for what each line along `dim` carries from one element to the next. It is indexed like
/// the input.
Strided carried(Builder& build, const Tensor& input, int dim, Expr initial) {
  const Shape lines = with(input.shape(), dim, 1);
  const Strided memory = build.allocate(initial.dtype(), lines);
  build.assign(memory, full(initial.dtype(), lines, initial));
  return memory;
}

using Accumulate = Expr (*)(Expr total, Expr element);

Tensor scan(Builder& build, const Tensor& input, int dim, double initial, Accumulate step) {
  // Rounding errors add up along the line, so eager PyTorch carries double precision too.
  const DType dtype = is_whole(input.dtype()) ? input.dtype() : double_precision(input.dtype());
  const Strided total = carried(build, input, dim, constant(dtype, initial));
  const Strided result = build.allocate(input.dtype(), input.shape());
  build.loop(input.shape(), {dim}, [&](const Indices& index) {
    return std::vector{total.store(index, step(total.at(index), cast(dtype, input.at(index)))),
                       result.store(index, total.at(index))};
  });
  return result.tensor();
}

/// A sum or a product is named as such, for a target that has a kernel.
Rule running_total(double initial, Accumulate step, std::optional<Reduction> reduction = {}) {
  return [=](Operator& op) {
    const Tensor input = at_least_1d(convert(op.self(), op.dtype()));
    const int dim = op.dim("dim", input.rank());
    const Tensor totals =
        reduction ? try_kernel(op.build, &KernelChoices::running_total, input, dim, *reduction)
                  : Tensor();
    return reshape(totals ? totals : scan(op.build, input, dim, initial, step), op.self().shape());
  };
}

/// The last of equal elements wins, and so does the last NaN.
Results running_extreme(Operator& op, Reduction reduction) {
  const Tensor input = at_least_1d(op.build.reused(op.self()));
  const int dim = op.dim("dim", input.rank());
  const Strided best = carried(op.build, input, dim, identity_of(reduction, input.body().dtype()));
  const Strided best_position = carried(op.build, input, dim, integer(0));
  const Strided values = op.build.allocate(input.dtype(), input.shape());
  const Strided positions = op.build.allocate(DType::kInt64, input.shape());
  op.build.loop(input.shape(), {dim}, [&](const Indices& index) {
    const Expr x = input.at(index), so_far = best.at(index), position = best_position.at(index);
    const Expr wins = is_nan(x) | equal(x, combine(reduction, x, so_far));
    return std::vector{best_position.store(index, select(wins, integer(index[dim]), position)),
                       best.store(index, select(wins, x, so_far)), values.store(index, so_far),
                       positions.store(index, position)};
  });
  return {reshape(values.tensor(), op.self().shape()),
          reshape(positions.tensor(), op.self().shape())};
}

Results differences(Operator& op) {
  if (op.integer("n") == 0) return op.self();
  const int dim = op.dim("dim", op.self().rank());
  std::vector<Tensor> parts;
  for (const char* name : {"prepend", "self", "append"}) {
    if (op.has(name)) parts.push_back(convert(op.tensor(name), op.dtype()));
  }
  Tensor values = concatenate(op.build, parts, dim);
  const Sym size = values.size(dim);
  for (std::int64_t order = 0; order < op.integer("n") && values.size(dim) != 0; ++order) {
    values = op.build.reused(values);
    const Sym length = max(size - order - 1, 0);
    values = map_as(op.build, op.dtype(),
                    {narrow(values, dim, 1, length), narrow(values, dim, 0, length)},
                    [](Expr next, Expr previous) { return next - previous; });
  }
  return values;
}

}  // namespace

Tensor running_sum(Builder& build, const Tensor& tensor, int dim) {
  return scan(build, tensor, dim, 0, operator+);
}

void add_scan_rules(OperatorTable& table) {
  table.add("cumsum", running_total(0, operator+, Reduction::kSum));
  table.add("cumprod", running_total(1, operator*, Reduction::kProduct));
  table.add("logcumsumexp _logcumsumexp",
            running_total(lowest(DType::kFloat64)->real, log_add_exp));
  table.add("cummin", [](Operator& op) { return running_extreme(op, Reduction::kMinimum); });
  table.add("cummax", [](Operator& op) { return running_extreme(op, Reduction::kMaximum); });
  table.add("diff", differences);
}

}  // namespace ingot::compiler
