// Turns the map of attention's scores into the mask that the device's kernel takes.
#include "compiler/operators/rules/attention.h"
#include <array>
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

/// What the mask does, in the form from which the passes work out which keys a row can see.
Epilogue as_score_map(const Tensor& mask, const AttentionLayer& layer, Buffer* block) {
  const Shape shape = layer.scores_shape();
  const Sym key_heads = layer.key.size(1), sharing = floor_div(shape[1], key_heads);
  const Symbol row = Symbol::axis(shape[0] * shape[1] * shape[2]), key = Symbol::axis(shape[3]);
  const Indices place = unflatten(row, {shape[0], key_heads, shape[2], sharing});
  const Sym offset = row * shape[3] + key;
  const Expr score = load(block, offset);
  const Expr element = mask.at({place[0], place[1] * sharing + place[3], place[2], key});
  return {row,
          key,
          block,
          {block, offset,
           mask.dtype() == DType::kBool ? select(element, score, lowest(score.dtype()))
                                        : score + element}};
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

  const bool is_plain = operands.kind == SoftmaxKind::kPlain;
  if (is_true(mask.body()))
    return call_attention(build, {.hidden_rows_are_nan = is_plain}, operands, dtype);
  const Strided view = build.with_unit_stride(is_additive ? convert(mask, dtype) : mask, 3);
  return call_attention(
      build,
      {.hidden_rows_are_nan = is_plain, .mask = Heads{view.reading(), without(view.strides, 3)}},
      operands, dtype, as_score_map(view.tensor(), operands, mapped.block));
}

}  // namespace ingot::compiler
