// Running totals and extremes along one dimension, and the differences that undo a running sum.
#include "compiler/ops/rules/elementwise.h"

namespace ingot::compiler {
namespace {

/// The operand of a scan, with at least the one dimension that it runs along.
struct Scan {
  Scan(Operator& op, const Tensor& operand)
      : build(op.build),
        input(operand.rank() == 0 ? unsqueeze(operand, 0) : operand),
        dim(op.dim("dim", input.rank())) {}

  /// Memory for what each line carries from one element to the next, indexed like the input.
  Strided carried(Expr initial) const {
    const Shape lines = with(input.shape(), dim, 1);
    const Strided memory = build.allocate(initial.dtype(), lines);
    build.assign(memory, full(initial.dtype(), lines, initial));
    return memory;
  }

  Builder& build;
  Tensor input;
  int dim;
};

Rule running_total(double initial, Expr (*step)(Expr, Expr)) {
  return [=](Operator& op) {
    const Scan scan(op, convert(op.self(), op.dtype()));
    // Rounding errors add up along the line, so eager PyTorch carries double precision too.
    const DType dtype = is_whole(op.dtype()) ? op.dtype() : double_precision(op.dtype());
    const Strided total = scan.carried(constant(dtype, initial));
    const Strided result = op.build.allocate(op.dtype(), scan.input.shape());
    op.build.loop(result.shape, {scan.dim}, [&](const Indices& index) {
      return std::vector{
          total.store(index, step(total.at(index), cast(dtype, scan.input.at(index)))),
          result.store(index, total.at(index))};
    });
    return reshape(result.tensor(), op.self().shape());
  };
}

/// The last of equal elements wins, and so does the last NaN.
Rule running_extreme(Reduction reduction) {
  return [=](Operator& op) -> Results {
    const Scan scan(op, op.build.reused(op.self()));
    const Strided best = scan.carried(identity_of(reduction, compute_type(op.dtype())));
    const Strided best_position = scan.carried(integer(0));
    const Strided values = op.build.allocate(op.dtype(), scan.input.shape());
    const Strided positions = op.build.allocate(DType::kInt64, scan.input.shape());
    op.build.loop(values.shape, {scan.dim}, [&](const Indices& index) {
      const Expr x = scan.input.at(index), so_far = best.at(index),
                 position = best_position.at(index);
      const Expr wins = is_nan(x) | (reduction == Reduction::kMaximum ? less_equal(so_far, x)
                                                                      : less_equal(x, so_far));
      return std::vector{
          best_position.store(index, select(wins, integer(index[scan.dim]), position)),
          best.store(index, select(wins, x, so_far)), values.store(index, so_far),
          positions.store(index, position)};
    });
    return {reshape(values.tensor(), op.self().shape()),
            reshape(positions.tensor(), op.self().shape())};
  };
}

/// `second` after `first` along `dim`. Either may be absent.
Tensor joined(Operator& op, const Tensor& first, const Tensor& second, int dim) {
  if (!first || !second) return convert(first ? first : second, op.dtype());
  const Sym split = first.size(dim);
  const Tensor head = convert(first, op.dtype());
  const Tensor tail =
      op.build.broadcast(convert(second, op.dtype()), with(first.shape(), dim, second.size(dim)));
  return {op.dtype(), with(first.shape(), dim, split + second.size(dim)),
          [&](const Indices& index) {
            return branch(less(index[dim], split), head.at(index),
                          tail.at(with(index, dim, index[dim] - split)));
          }};
}

Results differences(Operator& op) {
  if (op.integer("n") == 0) return op.self();
  const int dim = op.dim("dim", op.self().rank());
  Tensor values = joined(op, op.optional_tensor("prepend"), op.self(), dim);
  values = joined(op, values, op.optional_tensor("append"), dim);
  for (std::int64_t order = 0; order < op.integer("n") && values.size(dim) != 0; ++order) {
    values = op.build.reused(values);
    const Sym length = max(values.size(dim) - 1, 0);
    values = map_as(op.build, op.dtype(),
                    {narrow(values, dim, 1, length), narrow(values, dim, 0, length)},
                    [](Expr next, Expr previous) { return next - previous; });
  }
  return values;
}

}  // namespace

void add_scan_rules(Rules& rules) {
  rules.add("cumsum", running_total(0, [](Expr total, Expr x) { return total + x; }));
  rules.add("cumprod", running_total(1, [](Expr total, Expr x) { return total * x; }));
  rules.add("logcumsumexp _logcumsumexp",
            running_total(lowest(DType::kFloat64)->real, log_add_exp));
  rules.add("cummin", running_extreme(Reduction::kMinimum));
  rules.add("cummax", running_extreme(Reduction::kMaximum));
  rules.add("diff", differences);
}

}  // namespace ingot::compiler
