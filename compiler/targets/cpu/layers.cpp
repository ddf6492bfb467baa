// The layers for which the CPU has just one kernel.
#include <algorithm>
#include <span>
#include "compiler/operators/rules/attention.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/rules/recurrent.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/targets/cpu/dequantized.h"
#include "compiler/targets/cpu/kernels.h"

namespace ingot::compiler {
namespace {

/// Reading one column of a product's panels touches 16 times its bytes, which only sharing repays.
bool shares_panels(Builder& build, const Tensor& table) {
  const auto is_tied = [&](const Value* tensor) {
    return build.program().precision.tied_tables.contains(tensor);
  };
  const Value* source = build.weights().source_of(table);
  return table.rank() == 2 && source != nullptr && suits_kernels(table) && table.elements() != 0 &&
         std::ranges::any_of(stored_sources(*source), is_tied);
}

/// The narrow memory that keys or values are widened from, and the scales of its rows.
struct CachedRows {
  Tensor values;
  std::optional<Strided> scales;
};

std::optional<CachedRows> cached_rows(const Tensor& rows) {
  CachedRows cached;
  if (const std::optional<Dequantized> parts = read_dequantized(rows)) {
    if (!parts->scales || parts->zero_points || parts->offsets ||
        parts->levels.dtype() != DType::kInt8)
      return std::nullopt;
    cached = {parts->levels, find_strided(parts->scales)};
    if (!cached.scales || cached.scales->buffer->dtype != DType::kFloat32 ||
        cached.scales->strides[3] != 0)
      return std::nullopt;
  } else {
    // A model of one 16-bit type may have a cache of the other.
    Expr read = rows.body();
    while (read->op == Op::kCast && is_floating(read->operands[0].dtype()))
      read = read->operands[0];
    if (read.dtype() != DType::kFloat16 && read.dtype() != DType::kBFloat16) return std::nullopt;
    cached.values = {read.dtype(), rows.shape(), [&](const Indices&) { return read; }};
  }
  const std::optional<Strided> view = find_strided(cached.values);
  return view && view->strides[3] == 1 ? std::optional(cached) : std::nullopt;
}

/// Lets the kernel read a cache as it is stored. Keys that are as many as the queries are fresh,
/// and are better computed as floats.
void read_narrow_cache(AttentionLayer& layer, Attention& kernel) {
  const std::optional<CachedRows> key = cached_rows(layer.key), value = cached_rows(layer.value);
  if (layer.key.size(2) == layer.query.size(2) || !key || !value ||
      key->values.dtype() != value->values.dtype())
    return;
  if (key->scales) {
    if (key->scales->strides != value->scales->strides) return;
    kernel.key_scales = {key->scales->reading(), without(key->scales->strides, 3)};
    kernel.value_scales = {value->scales->reading(), without(value->scales->strides, 3)};
  }
  kernel.narrow_type = key->scales                              ? CacheType::kInt8
                       : key->values.dtype() == DType::kFloat16 ? CacheType::kFloat16
                                                                : CacheType::kBFloat16;
  layer.key = key->values;
  layer.value = value->values;
}

}  // namespace

/// The map of the scores becomes the kernel's epilogue, which stores into its own block.
Tensor cpu_attention(Builder& build, const AttentionLayer& operands, const MappedScores& mapped) {
  std::optional<Epilogue> score_map;
  if (!mapped.is_score(mapped.scores.body())) {
    const Shape shape = operands.scores_shape();
    const Sym key_heads = operands.key.size(1), group = floor_div(shape[1], key_heads);
    const Symbol row = Symbol::axis(shape[0] * shape[1] * shape[2]), key = Symbol::axis(shape[3]);
    const Indices place = unflatten(row, {shape[0], key_heads, shape[2], group});
    const Sym offset = row * shape[3] + key;
    const Expr score = mapped.at({place[0], place[1] * group + place[3], place[2], key},
                                 load(mapped.block, offset));
    score_map = Epilogue{row, key, mapped.block, {mapped.block, offset, score}};
  }
  AttentionLayer layer = operands;
  Attention kernel{.hidden_rows_are_nan = operands.kind == SoftmaxKind::kPlain};
  read_narrow_cache(layer, kernel);
  return call_attention(build, kernel, layer, DType::kFloat32, score_map);
}

bool cpu_recurrent(Builder& build, const Sweep& sweep) {
  call_recurrent(build, sweep, [&](Recurrent& kernel, const Tensor& weight) {
    const Sym gates = sweep.projected.shape[2];
    kernel.weight = build.packed(weight, {Encoding::kPanels, 1, kernel.hidden_size, gates});
    const Shape room = {kernel.batch, ceil_div(gates, kPanelWidth) * kPanelWidth};
    kernel.gates = build.allocate(DType::kFloat32, room).writing();
  });
  return true;
}

Tensor cpu_layer_norm(Builder& build, const Tensor& input, int count, Expr epsilon,
                      const Tensor& weight, const Tensor& bias) {
  if (!suits_kernels(input)) return {};
  const Strided rows = as_rows(build, input, count);
  const LayerNorm kernel{rows.shape[0],
                         rows.shape[1],
                         {rows.reading(), rows.strides[0]},
                         cast(DType::kFloat32, epsilon)};
  const auto by_column = [&](const Tensor& values) {
    return values ? reshape(build.reused(values), {kernel.columns}) : values;
  };
  const Tensor scales = by_column(weight), shifts = by_column(bias);
  const Shape shape = joined(input.shape().without_last(count), {kernel.columns});
  const Tensor result =
      build.kernel(kernel, input.dtype(), shape, [&](Expr value, const Indices& index) {
        if (scales) value = value * cast(DType::kFloat32, scales.at({index.back()}));
        return shifts ? value + cast(DType::kFloat32, shifts.at({index.back()})) : value;
      });
  return reshape(result, input.shape());
}

Tensor cpu_softmax(Builder& build, const Tensor& input, bool logarithm) {
  if (!suits_kernels(input)) return {};
  const Strided rows = as_rows(build, input, 1);
  const Softmax kernel{rows.shape[0], rows.shape[1], {rows.reading(), rows.strides[0]}, logarithm};
  return build.kernel(kernel, input.dtype(), input.shape());
}

Tensor cpu_lookup(Builder& build, const Tensor& table, const Tensor& indices) {
  if (!shares_panels(build, table)) return {};
  const Precision precision = choose_precision(build, table);
  const Sym n = table.size(0), k = table.size(1);
  const Tensor rows(DType::kInt64, indices.shape(), [&](const Indices& index) {
    return integer(checked_position(indices.at(index), n));
  });
  if (!is_narrow(precision)) {
    // The same view as a linear layer takes, so that both find one entry.
    const Packing packing{Encoding::kPanels, 1, k, n};
    const Strided panels{
        build.packed(reshape(transposed(widen(table)), {1, 1, k, n}), packing).buffer, 0,
        packing.shape(), row_major_strides(packing.shape())};
    const Tensor stored = build.realize(rows);
    return build.realize(
        {table.dtype(), joined(indices.shape(), {k}), [&](const Indices& index) {
           const Sym row = as_index(stored.at(index.without_last(1)), n);
           return panels.at({0, floor_div(row, kPanelWidth), index.back(), mod(row, kPanelWidth)});
         }});
  }
  const Lookup kernel{rows.elements(),
                      n,
                      k,
                      build.dense(rows).reading(),
                      build.packed(transpose(table, 0, 1), {Encoding::kPanels, 1, k, n, precision}),
                      precision};
  return build.kernel(kernel, table.dtype(), joined(indices.shape(), {k}));
}

Tensor cpu_running_total(Builder& build, const Tensor& input, int dim, Reduction reduction) {
  constexpr std::int64_t kMinElements = 256;
  if (input.dtype() != DType::kFloat32 || known_lt(input.elements(), kMinElements)) return {};
  const Dims order = natural_order(input);
  const Strided source = build.dense(input, order),
                result = build.allocate(input.dtype(), input.shape(), order);
  Sym outer = 1;
  for (const int other : std::span(order.begin(), std::ranges::find(order, dim)))
    outer *= input.size(other);
  build.call(RunningTotal{source.reading(), result.writing(), outer, input.size(dim),
                          result.strides[dim], reduction == Reduction::kProduct});
  return result.tensor();
}

}  // namespace ingot::compiler
