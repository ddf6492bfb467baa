// Scaled dot-product attention, as an operator and as fuse_attention finds it.
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "compiler/ops/rules.h"
#include "compiler/ops/rules/cuda.h"
#include "compiler/ops/rules/matmul.h"
#include "compiler/ops/rules/softmax.h"

namespace ingot::compiler {
namespace {

/// The limit of <ingot/cuda/attention.h>, whose tiles must fit shared memory.
constexpr Index kMaxDeviceHeadSize = 256;

/// The tensors are [batch, head, row, column].
struct Operands {
  Tensor query, key, value;
  Expr scale;  ///< A float64.
  bool is_causal = false;
  SoftmaxKind kind = SoftmaxKind::kSafe;
  /// Applies masks and biases to the scaled scores, an element at a time.
  std::function<Tensor(const Tensor&)> map_scores;

  Shape scores_shape() const { return with(query.shape(), 3, key.size(2)); }
};

/// What `map_scores` makes of a stand-in for the scores.
struct MappedScores {
  Buffer* block;
  Tensor scores;

  bool is_score(Expr value) const { return value->op == Op::kLoad && value->buffer == block; }
  bool depends_on_score(Expr value) const {
    return std::ranges::any_of(loads_in(value), [&](Expr read) { return is_score(read); });
  }
  Expr at(const Indices& index, Expr score) const {
    return replace(scores.at(index),
                   {Op::kLoad, [&](Expr read) { return is_score(read) ? score : read; }});
  }
};

/// Whether each run of `count` heads holds the same elements.
bool repeats_heads(const Tensor& tensor, std::int64_t count) {
  const Symbol copy = Symbol::axis(count);
  const Sym first = Symbol::axis(floor_div(tensor.size(1), count)) * Sym(count);
  return !contains(tensor.at(with(indices_of(tensor.shape()), 1, first + copy))->symbols, copy);
}

/// Undoes the repetition of keys and values over a group of query heads, which the kernel shares.
void share_heads(Operands& operands) {
  const std::int64_t heads = operands.key.size(1).constant().value_or(1);
  for (std::int64_t count = heads; count > 1; --count) {
    if (heads % count != 0 || !repeats_heads(operands.key, count) ||
        !repeats_heads(operands.value, count))
      continue;
    operands.key = narrow(operands.key, 1, 0, heads / count, count);
    operands.value = narrow(operands.value, 1, 0, heads / count, count);
    return;
  }
}

/// Moves a constant factor of `tensor` into `scale`, which may leave nothing of it to compute.
void take_factor(Tensor& tensor, Expr& scale) {
  const Expr body = tensor.body();
  if (body->op != Op::kMultiply && body->op != Op::kDivide) return;
  const int side = body->op == Op::kMultiply && real_value(body->operands[0]) ? 0 : 1;
  const std::optional<double> factor = real_value(body->operands[side]);
  if (!factor || !std::isnormal(*factor)) return;
  scale = body->op == Op::kMultiply ? scale * *factor : scale / *factor;
  tensor = {tensor.dtype(), tensor.shape(),
            [&](const Indices&) { return body->operands[1 - side]; }};
}

void add_strided(Call& call, const char* name, const char* strides, const Strided& view,
                 Pointer pointer) {
  call.fields.insert(call.fields.end(), {{name, pointer}, {strides, without(view.strides, 3)}});
}

/// Adds sizes, operands and the output to the call, emits it and returns the output.
Tensor call_kernel(Builder& build, Call call, const Operands& operands, DType dtype) {
  const Tensor& query = operands.query;
  const Sym value_size = operands.value.size(3);
  call.fields.insert(call.fields.begin(), {field("batch", query.size(0)),
                                           field("heads", query.size(1)),
                                           field("key_heads", operands.key.size(1)),
                                           field("queries", query.size(2)),
                                           field("keys", operands.key.size(2)),
                                           field("head_size", query.size(3)),
                                           field("value_size", value_size),
                                           {"scale", cast(DType::kFloat32, operands.scale)}});
  if (operands.is_causal) call.fields.push_back({"causal", boolean(true)});
  call.flops = 2 * element_count(operands.scores_shape()) * (query.size(3) + value_size);
  const auto add_operand = [&](const char* name, const char* strides, const Tensor& tensor) {
    const Strided view = build.with_unit_stride(convert(tensor, dtype), 3);
    add_strided(call, name, strides, view, view.reading());
  };
  add_operand("query", "query_strides", query);
  add_operand("key", "key_strides", operands.key);
  add_operand("value", "value_strides", operands.value);
  // Heads side by side, as the projection that follows wants them.
  const Strided output = build.allocate(dtype, with(query.shape(), 3, value_size), {0, 2, 1, 3});
  add_strided(call, "output", "output_strides", output, output.writing());
  build.call(call);
  return output.tensor();
}

/// The map of the scores becomes the kernel's epilogue, which stores into its own block.
Tensor attend_on_host(Builder& build, const Operands& operands, const MappedScores& mapped) {
  Call call{"attention", "ingot::Attention"};
  if (operands.kind == SoftmaxKind::kPlain)
    call.fields.push_back({"hidden_rows_are_nan", boolean(true)});
  if (!mapped.is_score(mapped.scores.body())) {
    const Shape shape = operands.scores_shape();
    const Sym key_heads = operands.key.size(1), group = floor_div(shape[1], key_heads);
    const Symbol row = Symbol::axis(shape[0] * shape[1] * shape[2]), key = Symbol::axis(shape[3]);
    const Indices place = unflatten(row, {shape[0], key_heads, shape[2], group});
    const Sym offset = row * shape[3] + key;
    const Expr score = mapped.at({place[0], place[1] * group + place[3], place[2], key},
                                 load(mapped.block, offset));
    call.kernel = "masked_attention";
    call.epilogue = Epilogue{row, key, mapped.block, {mapped.block, offset, score}};
  }
  return call_kernel(build, call, operands, DType::kFloat32);
}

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

/// The device's kernel takes any one type, and a mask in memory. Absent if no mask will do.
Tensor attend_on_device(Builder& build, const Operands& operands, const MappedScores& mapped) {
  const Tensor mask = as_mask(mapped);
  if (!mask) return {};
  const bool is_additive = mask.dtype() != DType::kBool;
  const bool keeps_types = std::ranges::all_of(
      std::array{&operands.key, &operands.value, is_additive ? &mask : &operands.query},
      [&](const Tensor* tensor) { return tensor->dtype() == operands.query.dtype(); });
  const DType dtype = keeps_types ? operands.query.dtype() : DType::kFloat32;
  Call call = device_call("attention", "Attention", {});
  if (is_true(mask.body())) return call_kernel(build, call, operands, dtype);
  const Strided view = build.with_unit_stride(is_additive ? convert(mask, dtype) : mask, 3);
  add_strided(call, is_additive ? "additive_mask" : "keep_mask", "mask_strides", view,
              view.reading());
  const Tensor output = call_kernel(build, call, operands, dtype);
  return operands.kind == SoftmaxKind::kSafe
             ? output
             : with_nan_in_hidden_rows(build, output, view.tensor());
}

/// Absent if the kernel cannot map the scores as the model does.
Tensor attend_in_kernel(Builder& build, Operands operands) {
  const Shape shape = operands.scores_shape();
  Buffer* block = &build.program().buffers.emplace_back(
      Buffer{"scores", DType::kFloat32, shape, Storage::kBlock});
  const std::size_t first_step = build.steps().size();
  const Tensor stand_in(operands.query.dtype(), shape,
                        [&](const Indices& index) { return load(block, flatten(index, shape)); });
  const MappedScores mapped{block, operands.map_scores(stand_in)};
  // A very long map has been cut into steps, and hidden keys must not go unchecked.
  const auto reads_scores = [&](const Step& step) {
    return std::ranges::any_of(expressions_of(step),
                               [&](Expr value) { return mapped.depends_on_score(value); });
  };
  if (std::any_of(build.steps().begin() + first_step, build.steps().end(), reads_scores) ||
      mapped.scores.body()->can_fault)
    return {};
  take_factor(operands.query, operands.scale);
  take_factor(operands.key, operands.scale);
  share_heads(operands);
  return targets_cuda(build) ? attend_on_device(build, operands, mapped)
                             : attend_on_host(build, operands, mapped);
}

Tensor attend_in_steps(Builder& build, const Operands& operands) {
  const Sym heads = operands.query.size(1);
  const auto per_query_head = [&](const Tensor& shared) {
    const Tensor stored = build.reused(widen(shared));
    return Tensor(stored.dtype(), with(stored.shape(), 1, heads), [&](const Indices& index) {
      if (stored.size(1) == heads) return stored.at(index);
      return stored.at(with(index, 1, floor_div(index[1], floor_div(heads, stored.size(1)))));
    });
  };
  const Tensor products =
      matmul(build, widen(operands.query), transpose(per_query_head(operands.key), 2, 3));
  const DType dtype = products.dtype();
  const Tensor mapped =
      operands.map_scores({dtype, products.shape(), [&](const Indices& index) {
                             return products.at(index) * cast(dtype, operands.scale);
                           }});
  const Tensor scores(dtype, products.shape(), [&](const Indices& index) {
    return select(operands.is_causal ? less_equal(index[3], index[2]) : boolean(true),
                  mapped.at(index), lowest(dtype));
  });
  return matmul(build, softmax(build, scores, 3, operands.kind), per_query_head(operands.value));
}

Tensor attend(Operator& op, const Operands& operands) {
  const Index largest = targets_cuda(op.build) ? kMaxDeviceHeadSize : kMaxHeadSize;
  const bool fits =
      known_le(operands.query.size(3), largest) && known_le(operands.value.size(3), largest);
  const bool is_empty = operands.query.elements() == 0 || operands.value.elements() == 0;
  if (suits_kernels(operands.query) && fits && !is_empty) {
    const Builder::Checkpoint checkpoint = op.build.checkpoint();
    if (const Tensor output = attend_in_kernel(op.build, operands))
      return reshape(output, op.shape());
    op.build.roll_back(checkpoint);
  }
  return reshape(attend_in_steps(op.build, operands), op.shape());
}

/// Broadcasts the leading dimensions to those of the result, and makes them two.
Tensor with_heads(Operator& op, const Tensor& tensor, Sym rows, Sym columns, bool keeps_heads) {
  Shape shape = op.shape();
  while (shape.size() < 4) shape = inserted(shape, 0, 1);
  const int heads = std::ssize(shape) - 3;
  if (keeps_heads) shape[heads] = tensor.size(-3);
  shape[heads + 1] = rows;
  shape[heads + 2] = columns;
  return reshape(op.build.broadcast(tensor, shape),
                 {element_count(shape.first(heads)), shape[heads], rows, columns});
}

Tensor apply_mask(Builder& build, const Tensor& scores, const Tensor& mask) {
  if (!mask) return scores;
  // inline_masks takes it out of memory again if it is cheap.
  const Tensor stored = build.with_unit_stride(mask, 3).tensor();
  const bool is_boolean = mask.dtype() == DType::kBool;
  return {is_boolean ? scores.dtype() : promote(scores.dtype(), mask.dtype()), scores.shape(),
          [&](const Indices& index) {
            const Expr score = scores.at(index);
            return is_boolean ? select(stored.at(index), score, lowest(score.dtype()))
                              : score + cast(score.dtype(), stored.at(index));
          }};
}

Tensor lower_attention(Operator& op) {
  if (op.real("dropout_p") != 0)
    decline("dropout in attention is not supported: export in eval mode");
  const Tensor query = op.self(), key = op.tensor("key"), value = op.tensor("value");
  const Sym queries = query.size(-2), keys = key.size(-2), head_size = query.size(-1);
  const bool is_grouped = key.rank() >= 3 && value.rank() >= 3 && key.size(-3) == value.size(-3) &&
                          key.size(-3) != 1 &&
                          (op.flag("enable_gqa") || op.name().starts_with('_'));
  for (const Tensor& each : {key, value}) {
    if (!op.flag("enable_gqa") || is_grouped || each.size(-3) == 1) continue;
    if (each.size(-3) != query.size(-3)) decline("the keys and the values are grouped differently");
  }
  Operands operands{with_heads(op, query, queries, head_size, false),
                    with_heads(op, key, keys, head_size, is_grouped),
                    with_heads(op, value, keys, value.size(-1), is_grouped)};
  op.build.require_equal(mod(operands.query.size(1), operands.key.size(1)), 0,
                         "the heads of the keys must divide those of the queries");
  Tensor mask = op.optional_tensor(op.has("attn_bias") ? "attn_bias" : "attn_mask");
  mask = mask && !is_true(mask.body()) ? with_heads(op, mask, queries, keys, false) : Tensor();
  operands.map_scores = [&](const Tensor& scores) { return apply_mask(op.build, scores, mask); };
  operands.scale = op.has("scale")
                       ? cast(DType::kFloat64, op.scalar("scale"))
                       : 1.0 / function("sqrt", {cast(DType::kFloat64, integer(head_size))});
  operands.is_causal = op.flag("is_causal");
  return attend(op, operands);
}

Tensor lower_fused_attention(Operator& op) {
  const Tensor query = op.self(), value = op.tensor("value"), columns = op.tensor("transposed_key");
  const Tensor key = transpose(columns, columns.rank() - 2, columns.rank() - 1);
  const Sym keys = key.size(-2), head_size = query.size(-1);
  const Shape shape = std::get<Graph*>(*op.node.find("scores"))->inputs[0]->type.shape;
  return attend(op, {.query = with_heads(op, query, query.size(-2), head_size, false),
                     .key = with_heads(op, key, keys, head_size, false),
                     .value = with_heads(op, value, keys, value.size(-1), false),
                     .scale = op.scalar("scale"),
                     .kind = op.flag("is_safe") ? SoftmaxKind::kSafe : SoftmaxKind::kPlain,
                     .map_scores = [&](const Tensor& scores) {
                       return reshape(op.lower_region("scores", {reshape(scores, shape)})[0],
                                      scores.shape());
                     }});
}

}  // namespace

void add_attention_rules(Rules& rules) {
  rules.add(
      "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu "
      "_scaled_dot_product_flash_attention "
      "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
      lower_attention);
  rules.add("ingot::attention", lower_fused_attention);
}

}  // namespace ingot::compiler
