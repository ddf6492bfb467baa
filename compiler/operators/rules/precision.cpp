#include "compiler/operators/rules/precision.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/selection.h"

namespace ingot::compiler {
namespace {

/// Null unless the tensor is a layer's weight: what the graph computes from literals is exact.
const Value* stored_weight(Builder& build, const Tensor& weight) {
  const Value* source = build.weights().source_of(weight);
  const bool counts = source != nullptr && suits_kernels(weight) && weight.elements() != 0 &&
                      !stored_sources(*source).empty();
  return counts ? source : nullptr;
}

Precision precision_of_type(DType dtype) {
  if (dtype == DType::kBFloat16) return Precision::kBFloat16;
  return dtype == DType::kFloat16 ? Precision::kFloat16 : Precision::kFloat32;
}

Tensor table_in(Builder& build, const Tensor& weight, Precision precision) {
  if (!is_reduced(weight, precision)) return build.reused(weight);
  return narrow_rows(build, weight, precision, weight.rank() - 1);
}

}  // namespace

Precision wanted_precision(Builder& build, const Tensor& weight) {
  const Value* source = stored_weight(build, weight);
  if (source == nullptr) return Precision::kFloat32;
  const Precision wanted = precision_of(build.program().precision, *source);
  return wanted == Precision::kArchive ? precision_of_type(source->type.dtype) : wanted;
}

Precision choose_precision(Builder& build, const Tensor& weight, Precision narrowest,
                           const std::string& reason) {
  const Value* source = stored_weight(build, weight);
  if (source == nullptr) return Precision::kFloat32;
  Program& program = build.program();
  const Precision wanted = wanted_precision(build, weight);
  WeightedLayer layer{.weight = source, .precision = std::min(wanted, narrowest)};
  if (layer.precision != wanted) {
    layer.reason = reason;
  } else if (precision_of(program.precision, *source) != program.precision.precision) {
    layer.reason = "kept";
  }
  for (std::string& name : layer_names(build.provenance().current().origin, *source)) {
    layer.name = std::move(name);
    const auto is_same = [&](const WeightedLayer& known) {
      return known.weight == source && known.precision == layer.precision &&
             known.name == layer.name;
    };
    if (std::ranges::none_of(program.layers, is_same)) program.layers.push_back(layer);
  }
  return layer.precision;
}

Precision choose_paying_precision(Builder& build, const Tensor& weight,
                                  const std::function<bool(Precision)>& pays, Precision narrowest,
                                  const std::string& reason) {
  const Precision wanted = std::min(wanted_precision(build, weight), narrowest);
  if (!is_narrow(wanted) || pays(wanted)) return choose_precision(build, weight, narrowest, reason);
  const PrecisionPolicy& policy = build.program().precision;
  const Value& source = *stored_weight(build, weight);
  const auto is_settled = [&](const Value* tensor) {
    return policy.exceptions.contains(tensor) || policy.tied_tables.contains(tensor);
  };
  if (std::ranges::any_of(stored_sources(source), is_settled))
    return choose_precision(build, weight, narrowest, reason);
  return choose_precision(build, weight, precision_of_type(source.type.dtype), "faster so");
}

bool keeps_input(Builder& build, const Tensor& input, const Tensor& weight) {
  const Value* source = stored_weight(build, weight);
  return source != nullptr && source->type.dtype == DType::kBFloat16 &&
         input.dtype() == DType::kFloat32 &&
         precision_of(build.program().precision, *source) == Precision::kArchive;
}

bool is_reduced(const Tensor& weight, Precision precision) {
  return is_narrow(precision) && precision != precision_of_type(weight.dtype());
}

Tensor rounded_to(const Tensor& tensor, Precision precision) {
  return convert(tensor, precision == Precision::kFloat16 ? DType::kFloat16 : DType::kBFloat16);
}

Tensor narrow_rows(Builder& build, const Tensor& weight, Precision precision, int count) {
  const Shape& shape = weight.shape();
  const Shape leading = shape.without_last(count), trailing = shape.last(count);
  const Sym rows = element_count(leading), columns = element_count(trailing);
  const auto entry = [&](Encoding encoding) {
    Buffer* buffer = build.weights().rearranged(weight, {{encoding, 1, rows, columns, precision}});
    return Strided{buffer, 0, buffer->shape, row_major_strides(buffer->shape)};
  };
  if (!is_integer(precision)) return reshape(entry(Encoding::kDense).tensor(), shape);

  const Strided integers = entry(Encoding::kIntegerRows), scales = entry(Encoding::kRowScales);
  const Tensor matrix(weight.dtype(), {rows, columns}, [&](const Indices& index) {
    const Sym row = index[0], column = index[1];
    if (precision == Precision::kInt8)
      return cast(DType::kFloat32, integers.at(index)) * scales.at({row, 0});
    const Expr pair = cast(DType::kInt32, integers.at({row, floor_div(column, 2)}));
    const Expr shift = cast(DType::kInt32, integer(4 * mod(column, 2)));
    const Expr half = function("shift_right", {pair, shift}) & constant(DType::kInt32, 15);
    return cast(DType::kFloat32, half - 8) * scales.at({row, floor_div(column, kInt4RowGroup)});
  });
  return reshape(matrix, shape);
}

Tensor pooled_table(Builder& build, const Tensor& weight) {
  // Widening is all the work that is added, and it is repaid only by rows that come from memory.
  const auto pays = [&](Precision /*wanted*/) { return weight.elements().hint() >= 1 << 20; };
  return table_in(build, weight,
                  choose_paying_precision(build, weight, pays, Precision::kInt8, "faster so"));
}

Tensor embed(Builder& build, const Tensor& weight, const Tensor& indices) {
  if (const Tensor rows = try_kernel(build, &KernelChoices::lookup, weight, indices)) return rows;
  const Selection selection = select_slices(build, weight.shape(), 0, indices, Negative::kFails);
  const Tensor table = table_in(build, weight, choose_precision(build, weight));
  return {weight.dtype(), selection.shape,
          [&](const Indices& index) { return pick(table, selection.locate(index)); }};
}

}  // namespace ingot::compiler
