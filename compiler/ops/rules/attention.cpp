// Scaled dot-product attention.
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>
#include <array>

#include "compiler/ops/rules.h"
#include "compiler/ops/rules/cuda.h"
#include "compiler/ops/rules/matmul.h"
#include "compiler/ops/rules/softmax.h"

namespace ingot::compiler {
namespace {

/// The limit of <ingot/cuda/attention.h>, whose tiles must fit shared memory.
constexpr Index kMaxDeviceHeadSize = 256;

/// The tensors are [batch, head, row, column]; `mask` may be absent.
struct Operands {
  Tensor query, key, value, mask;
  Expr scale;
  bool is_causal = false;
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

Tensor attend_in_kernel(Builder& build, Operands operands) {
  share_heads(operands);
  const bool is_additive = operands.mask && operands.mask.dtype() != DType::kBool;
  // The CPU's kernel is float32. The device's takes any one type.
  const bool keeps_types =
      targets_cuda(build) &&
      std::ranges::all_of(
          std::array{&operands.key, &operands.value,
                     is_additive ? &operands.mask : &operands.query},
          [&](const Tensor* tensor) { return tensor->dtype() == operands.query.dtype(); });
  const Tensor& query = operands.query;
  const Tensor& key = operands.key;
  const Sym value_size = operands.value.size(3);
  Call call{"attention",
            "ingot::Attention",
            {field("batch", query.size(0)),
             field("heads", query.size(1)),
             field("key_heads", key.size(1)),
             field("queries", query.size(2)),
             field("keys", key.size(2)),
             field("head_size", query.size(3)),
             field("value_size", value_size),
             {"scale", cast(DType::kFloat32, operands.scale)}}};
  if (targets_cuda(build)) call = device_call("attention", "Attention", call.fields);
  call.flops =
      2 * element_count(with(query.shape(), 3, key.size(2))) * (query.size(3) + value_size);
  const auto add = [&](const char* name, const char* strides, const Strided& view,
                       Pointer pointer) {
    call.fields.insert(call.fields.end(), {{name, pointer}, {strides, without(view.strides, 3)}});
  };
  const auto add_operand = [&](const char* name, const char* strides, const Tensor& tensor) {
    const Strided view = build.with_unit_stride(keeps_types ? tensor : widen(tensor), 3);
    add(name, strides, view, view.reading());
  };
  add_operand("query", "query_strides", query);
  add_operand("key", "key_strides", key);
  add_operand("value", "value_strides", operands.value);
  if (operands.mask)
    add_operand(is_additive ? "additive_mask" : "keep_mask", "mask_strides", operands.mask);
  if (operands.is_causal) call.fields.push_back({"causal", boolean(true)});
  // Heads side by side, as the projection that follows wants them.
  const Strided output = build.allocate(keeps_types ? query.dtype() : DType::kFloat32,
                                        with(query.shape(), 3, value_size), {0, 2, 1, 3});
  add("output", "output_strides", output, output.writing());
  build.call(call);
  return output.tensor();
}

Tensor attend_in_steps(Builder& build, const Operands& operands) {
  const Sym heads = operands.query.size(1);
  const auto per_query_head = [&](const Tensor& shared) {
    const Tensor stored = build.reused(widen(shared));
    return Tensor(stored.dtype(), with(stored.shape(), 1, heads), [&](const Indices& index) {
      return stored.at(with(index, 1, floor_div(index[1], floor_div(heads, stored.size(1)))));
    });
  };
  const Tensor products =
      matmul(build, widen(operands.query), transpose(per_query_head(operands.key), 2, 3));
  const DType dtype = products.dtype();
  const Tensor scores(dtype, products.shape(), [&](const Indices& index) {
    Expr score = products.at(index) * cast(dtype, operands.scale);
    if (const Tensor& mask = operands.mask; mask && mask.dtype() == DType::kBool) {
      score = select(mask.at(index), score, lowest(dtype));
    } else if (mask) {
      score = score + cast(dtype, mask.at(index));
    }
    return select(operands.is_causal ? less_equal(index[3], index[2]) : boolean(true), score,
                  lowest(dtype));
  });
  return matmul(build, softmax(build, scores, 3, SoftmaxKind::kSafe),
                per_query_head(operands.value));
}

/// Broadcasts the leading dimensions to those of the result, and makes them two.
Tensor with_heads(Operator& op, const Tensor& tensor, Sym rows, Sym columns, bool keeps_heads) {
  Shape shape = op.shape();
  while (shape.size() < 4) shape = inserted(shape, 0, 1);
  const int heads = std::ssize(shape) - 3;
  if (keeps_heads) shape[heads] = tensor.size(-3);
  shape[heads + 1] = rows;
  shape[heads + 2] = columns;
  return reshape(
      op.build.broadcast(tensor, shape),
      {element_count({shape.begin(), shape.begin() + heads}), shape[heads], rows, columns});
}

Tensor lower_attention(Operator& op) {
  if (op.real("dropout_p") != 0)
    decline("dropout in attention is not supported: export in eval mode");
  const Tensor query = op.self(), key = op.tensor("key"), value = op.tensor("value");
  const Sym queries = query.size(-2), keys = key.size(-2), head_size = query.size(-1);
  const bool is_grouped = key.rank() >= 3 && value.rank() >= 3 && key.size(-3) == value.size(-3) &&
                          key.size(-3) != 1 &&
                          (op.flag("enable_gqa") || op.name().starts_with('_'));
  Operands operands{with_heads(op, query, queries, head_size, false),
                    with_heads(op, key, keys, head_size, is_grouped),
                    with_heads(op, value, keys, value.size(-1), is_grouped)};
  op.build.require_equal(mod(operands.query.size(1), operands.key.size(1)), 0,
                         "the heads of the keys must divide those of the queries");
  const Tensor mask = op.optional_tensor(op.has("attn_bias") ? "attn_bias" : "attn_mask");
  if (mask && !is_true(mask.body())) operands.mask = with_heads(op, mask, queries, keys, false);
  operands.scale = op.has("scale")
                       ? cast(DType::kFloat64, op.scalar("scale"))
                       : 1.0 / function("sqrt", {cast(DType::kFloat64, integer(head_size))});
  operands.is_causal = op.flag("is_causal");

  const Index largest = targets_cuda(op.build) ? kMaxDeviceHeadSize : kMaxHeadSize;
  const bool fits = known_le(head_size, largest) && known_le(value.size(-1), largest);
  const bool is_empty = query.elements() == 0 || value.elements() == 0;
  const bool uses_kernel = suits_kernels(query) && fits && !is_empty;
  return reshape(
      uses_kernel ? attend_in_kernel(op.build, operands) : attend_in_steps(op.build, operands),
      op.shape());
}

}  // namespace

void add_attention_rules(Rules& rules) {
  rules.add(
      "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu "
      "_scaled_dot_product_flash_attention "
      "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
      lower_attention);
}

}  // namespace ingot::compiler
