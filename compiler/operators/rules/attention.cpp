// Scaled dot-product attention, as an operator and as fuse_attention finds it.
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/attention.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/random.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/softmax.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

/// Whether each run of `count` heads holds the same elements.
bool repeats_heads(const Tensor& tensor, std::int64_t count) {
  const Symbol copy = Symbol::axis(count);
  const Sym first = Symbol::axis(floor_div(tensor.size(1), count)) * Sym(count);
  return !contains(tensor.at(with(indices_of(tensor.shape()), 1, first + copy))->symbols, copy);
}

/// Undoes the repetition of keys and values over a group of query heads, which the kernel shares.
void share_heads(AttentionLayer& operands) {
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

/// Absent if the kernel cannot map the scores as the model does.
Tensor attend_in_kernel(Builder& build, AttentionLayer operands) {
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
  return try_kernel(build, &KernelChoices::attention, operands, mapped);
}

Tensor per_query_head(Builder& build, const Tensor& shared, Sym heads) {
  const Tensor stored = build.reused(widen(shared));
  return {stored.dtype(), with(stored.shape(), 1, heads), [&](const Indices& index) {
            if (stored.size(1) == heads) return stored.at(index);
            return stored.at(with(index, 1, floor_div(index[1], floor_div(heads, stored.size(1)))));
          }};
}

/// Scaled and masked.
Tensor scores_of(Builder& build, const AttentionLayer& operands) {
  const Tensor products =
      matmul(build, widen(operands.query),
             transpose(per_query_head(build, operands.key, operands.query.size(1)), 2, 3));
  const DType dtype = products.dtype();
  const Tensor mapped =
      operands.map_scores({dtype, products.shape(), [&](const Indices& index) {
                             return products.at(index) * cast(dtype, operands.scale);
                           }});
  return {dtype, products.shape(), [&](const Indices& index) {
            return select(operands.is_causal ? less_equal(index[3], index[2]) : boolean(true),
                          mapped.at(index), lowest(dtype));
          }};
}

Tensor attend_in_steps(Builder& build, const AttentionLayer& operands, double dropout) {
  Tensor weights = softmax(build, scores_of(build, operands), 3, operands.kind);
  if (dropout != 0) {
    weights =
        map_as(build, weights.dtype(), {weights, kept_elements(build, weights.shape(), dropout)},
               [&](Expr weight, Expr is_kept) {
                 return weight * is_kept * (dropout < 1 ? 1 / (1 - dropout) : 0);
               });
  }
  return matmul(build, weights, per_query_head(build, operands.value, operands.query.size(1)));
}

Tensor attend(Operator& op, const AttentionLayer& operands) {
  const Index largest = kernel_choices(op.build).max_head_size;
  const bool fits =
      known_le(operands.query.size(3), largest) && known_le(operands.value.size(3), largest);
  const bool is_empty = operands.query.elements() == 0 || operands.value.elements() == 0;
  const double dropout = op.has("dropout_p") ? op.real("dropout_p") : 0;
  if (suits_kernels(operands.query) && fits && !is_empty && dropout == 0) {
    const Builder::Checkpoint checkpoint = op.build.checkpoint();
    if (const Tensor output = attend_in_kernel(op.build, operands))
      return reshape(output, op.shape());
    op.build.roll_back(checkpoint);
  }
  return reshape(attend_in_steps(op.build, operands, dropout), op.shape());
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

AttentionLayer read_attention(Operator& op) {
  const Tensor query = op.tensor("query"), key = op.tensor("key"), value = op.tensor("value");
  const Sym queries = query.size(-2), keys = key.size(-2), head_size = query.size(-1);
  const bool is_grouped = key.rank() >= 3 && value.rank() >= 3 && key.size(-3) == value.size(-3) &&
                          key.size(-3) != 1 &&
                          (op.flag("enable_gqa") || op.name().starts_with('_'));
  for (const Tensor& each : {key, value}) {
    if (!op.flag("enable_gqa") || is_grouped || each.size(-3) == 1) continue;
    if (each.size(-3) != query.size(-3)) decline("the keys and the values are grouped differently");
  }
  AttentionLayer operands{with_heads(op, query, queries, head_size, false),
                          with_heads(op, key, keys, head_size, is_grouped),
                          with_heads(op, value, keys, value.size(-1), is_grouped)};
  op.build.require_equal(mod(operands.query.size(1), operands.key.size(1)), 0,
                         "the heads of the keys must divide those of the queries");
  Tensor mask = op.optional_tensor(op.has("attn_bias") ? "attn_bias" : "attn_mask");
  mask = mask && !is_true(mask.body()) ? with_heads(op, mask, queries, keys, false) : Tensor();
  operands.map_scores = [&op, mask](const Tensor& scores) {
    return apply_mask(op.build, scores, mask);
  };
  operands.scale = op.has("scale")
                       ? cast(DType::kFloat64, op.scalar("scale"))
                       : 1.0 / function("sqrt", {cast(DType::kFloat64, integer(head_size))});
  operands.is_causal = op.flag("is_causal");
  return operands;
}

/// The second result is for the backward operator. Ours has no use for it, so it is dropped again.
Results lower_attention(Operator& op) {
  const AttentionLayer operands = read_attention(op);
  const Tensor output = attend(op, operands);
  if (!op.name().ends_with("_for_cpu") || !op.is_used(1)) return output;
  const Tensor totals = log_sum_exp(op.build, op.build.realize(scores_of(op.build, operands)), {3});
  return {output, map_elements(select(totals, 3, 0),
                               [](Expr x) { return zero_where(equal(x, lowest(x.dtype())), x); })};
}

Results attention_gradients(Operator& op) {
  Builder& build = op.build;
  if (op.real("dropout_p") != 0)
    decline("the gradient of dropout in attention is not supported: export in eval mode");
  const AttentionLayer layer = read_attention(op);
  const Sym heads = layer.query.size(1), key_heads = layer.key.size(1);
  const Tensor g = build.reused(widen(op.self()));
  const DType dtype = g.dtype();
  const Tensor weights =
      build.realize(softmax(build, scores_of(build, layer), 3, SoftmaxKind::kSafe));
  const Tensor means = build.realize(
      sum_of(map_as(build, dtype, {g, op.tensor("out")}, [](Expr a, Expr b) { return a * b; }), {3},
             true));
  const Tensor of_scores = build.realize(map_as(
      build, dtype,
      {weights, matmul(build, g, transposed(per_query_head(build, layer.value, heads))), means},
      [&](Expr weight, Expr each, Expr mean) {
        return weight * (each - mean) * cast(dtype, layer.scale);
      }));
  // The queries of all the heads that share a key head are the terms of one product.
  const auto over_queries = [&](const Tensor& by_key, const Tensor& rows) {
    const Shape grouped = {rows.size(0), key_heads, floor_div(heads, key_heads) * rows.size(2)};
    return matmul(build, transposed(reshape(by_key, joined(grouped, {by_key.size(3)}))),
                  reshape(widen(rows), joined(grouped, {rows.size(3)})));
  };
  return {matmul(build, of_scores, per_query_head(build, layer.key, heads)),
          over_queries(of_scores, layer.query), over_queries(weights, g)};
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

Tensor call_attention(Builder& build, Attention kernel, const AttentionLayer& layer, DType dtype,
                      std::optional<Epilogue> score_map) {
  const Tensor& query = layer.query;
  kernel.batch = query.size(0);
  kernel.heads = query.size(1);
  kernel.key_heads = layer.key.size(1);
  kernel.queries = query.size(2);
  kernel.keys = layer.key.size(2);
  kernel.head_size = query.size(3);
  kernel.value_size = layer.value.size(3);
  kernel.scale = cast(DType::kFloat32, layer.scale);
  kernel.is_causal = layer.is_causal;
  const auto stored = [&](const Tensor& tensor, bool converts) {
    const Strided view = build.with_unit_stride(converts ? convert(tensor, dtype) : tensor, 3);
    return Heads{view.reading(), without(view.strides, 3)};
  };
  kernel.query = stored(query, true);
  kernel.key = stored(layer.key, !kernel.narrow_type);
  kernel.value = stored(layer.value, !kernel.narrow_type);
  // Heads side by side, as the projection that follows wants them.
  const Strided output =
      build.allocate(dtype, with(query.shape(), 3, kernel.value_size), {0, 2, 1, 3});
  kernel.output = {output.writing(), without(output.strides, 3)};
  build.call(std::move(kernel), score_map);
  return output.tensor();
}

void add_attention_rules(OperatorTable& table) {
  table.add(
      "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu "
      "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention "
      "_scaled_dot_product_cudnn_attention",
      lower_attention);
  table.add("_scaled_dot_product_flash_attention_for_cpu_backward", attention_gradients);
  table.add("ingot::attention", lower_fused_attention);
}

}  // namespace ingot::compiler
