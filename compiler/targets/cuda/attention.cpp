// Turns the map of attention's scores into the mask that the device's kernel takes.
#include "compiler/operators/rules/attention.h"
#include <array>
#include <limits>
#include "compiler/targets/cuda/kernels.h"

namespace ingot::compiler {
namespace {

/// The condition under which `value` is the score itself, if it is -infinity otherwise.
Expr keep_condition(const MappedScores& mapped, Expr value) {
  if (mapped.is_score(value)) return boolean(true);
  if (value == lowest(DType::kFloat32)) return boolean(false);
  if (value->op != Op::kSelect) return {};
  const Expr if_true = keep_condition(mapped, value->operands[1]),
             if_false = keep_condition(mapped, value->operands[2]);
  return if_true && if_false ? select(value->operands[0], if_true, if_false) : Expr();
}

/// Whether `value` is the score plus something else.
bool only_adds(const MappedScores& mapped, Expr value) {
  if (value->op != Op::kAdd && value->op != Op::kSubtract) return mapped.is_score(value);
  const Expr left = value->operands[0], right = value->operands[1];
  if (!mapped.depends_on_score(right)) return only_adds(mapped, left);
  return value->op == Op::kAdd && !mapped.depends_on_score(left) && only_adds(mapped, right);
}

/// The boolean or additive mask that does what the map does. Absent if there is none.
Tensor as_mask(const MappedScores& mapped) {
  const Shape& shape = mapped.scores.shape();
  if (const Expr keep = keep_condition(mapped, mapped.scores.body()))
    return {DType::kBool, shape, [&](const Indices&) { return keep; }};
  if (!only_adds(mapped, mapped.scores.body())) return {};
  return {mapped.scores.dtype(), shape,
          [&](const Indices& index) { return mapped.at(index, constant(DType::kFloat32, 0)); }};
}

/// The device's kernel gives zeros where the mask hides a whole row, and a plain softmax NaN.
Tensor with_nan_in_hidden_rows(Builder& build, const Tensor& output, const Tensor& mask) {
  const Tensor highest = build.realize(reduce(Reduction::kMaximum, mask, {3}, true));
  return build.map(output.dtype(), {output, highest}, [&](const std::vector<Expr>& x) {
    const Expr is_hidden = x[1].dtype() == DType::kBool ? ~x[1] : equal(x[1], lowest(x[1].dtype()));
    return select(is_hidden & less(0, mask.size(3)),
                  constant(x[0].dtype(), std::numeric_limits<double>::quiet_NaN()), x[0]);
  });
}

}  // namespace

/// The device's kernel takes any one type, and a mask in memory. Absent if no mask will do.
Tensor cuda_attention(Builder& build, const AttentionLayer& operands, const MappedScores& mapped) {
  const Tensor mask = as_mask(mapped);
  if (!mask) return {};
  const bool is_additive = mask.dtype() != DType::kBool;
  const bool keeps_types = std::ranges::all_of(
      std::array{&operands.key, &operands.value, is_additive ? &mask : &operands.query},
      [&](const Tensor* tensor) { return tensor->dtype() == operands.query.dtype(); });
  const DType dtype = keeps_types ? operands.query.dtype() : DType::kFloat32;

  if (is_true(mask.body())) return call_attention(build, {}, operands, dtype);
  const Strided view = build.with_unit_stride(is_additive ? convert(mask, dtype) : mask, 3);
  const Tensor output = call_attention(
      build, {.mask = Heads{view.reading(), without(view.strides, 3)}}, operands, dtype);
  return operands.kind == SoftmaxKind::kSafe
             ? output
             : with_nan_in_hidden_rows(build, output, view.tensor());
}

}  // namespace ingot::compiler
