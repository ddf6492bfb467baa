#include "compiler/ops/weight_table.h"

#include <ingot/cpu/kernel_arguments.h>

#include <tuple>

namespace ingot::compiler {
namespace {

std::optional<std::vector<std::int64_t>> constants_of(const Shape& sizes) {
  std::vector<std::int64_t> values;
  for (const Sym size : sizes) {
    if (!size.constant() || size.hint() < 0) return std::nullopt;
    values.push_back(size.hint());
  }
  return values;
}

auto key_of(const Weight& weight) {
  return std::tie(weight.sizes, weight.strides, weight.offset, weight.encoding, weight.matrices,
                  weight.rows, weight.columns, weight.precision, weight.parameters);
}

}  // namespace

Shape Packing::shape() const {
  Sym count = matrices;
  if (encoding != Encoding::kPanels) count = encoding == Encoding::kWinograd2 ? 16 : 36;
  return {count, ceil_div(columns, kPanelWidth), rows, kPanelWidth};
}

DType Packing::dtype(DType of_tensor) const { return of_tensor; }

Buffer* WeightTable::entry_of(const Value& value) {
  const Shape& shape = value.type.shape;
  return find_or_add({.source = &value,
                      .sizes = constants_of(shape).value(),
                      .strides = constants_of(row_major_strides(shape)).value()},
                     {value.name, value.type.dtype, shape});
}

std::optional<Weight> WeightTable::view_of(const Tensor& tensor) const {
  const std::optional<Strided> view = find_strided(tensor);
  if (!view || view->buffer->storage != Storage::kWeight) return std::nullopt;
  // Only a value's own entry, which is its first, is indexed as the value is.
  const Value* source = program_.weights[view->buffer->slot].source;
  if (slots_.at(source).front() != view->buffer->slot) return std::nullopt;
  const auto sizes = constants_of(view->shape), strides = constants_of(view->strides);
  if (!sizes || !strides || !view->offset.constant()) return std::nullopt;
  if (!known_le(tensor.elements(), view->buffer->elements())) return std::nullopt;
  return Weight{
      .source = source, .sizes = *sizes, .strides = *strides, .offset = view->offset.hint()};
}

const Value* WeightTable::source_of(const Tensor& tensor) const {
  const std::optional<Weight> weight = view_of(tensor);
  return weight ? weight->source : nullptr;
}

Buffer* WeightTable::rearranged(const Tensor& tensor, const std::optional<Packing>& packing) {
  std::optional<Weight> weight = view_of(tensor);
  if (!weight) return nullptr;
  if (!packing) return find_or_add(*weight, {weight->source->name, tensor.dtype(), tensor.shape()});
  weight->encoding = packing->encoding;
  weight->matrices = packing->matrices.hint();
  weight->rows = packing->rows.hint();
  weight->columns = packing->columns.hint();
  weight->precision = packing->precision;
  weight->parameters = packing->parameters;
  return find_or_add(*weight,
                     {weight->source->name, packing->dtype(tensor.dtype()), packing->shape()});
}

Buffer* WeightTable::find_or_add(Weight weight, Buffer buffer) {
  std::vector<int>& slots = slots_[weight.source];
  for (const int slot : slots) {
    const Weight& known = program_.weights[slot];
    if (key_of(known) == key_of(weight) && known.buffer->dtype == buffer.dtype) return known.buffer;
  }
  buffer.storage = Storage::kWeight;
  buffer.slot = static_cast<int>(program_.weights.size());
  slots.push_back(buffer.slot);
  weight.buffer = &program_.buffers.emplace_back(std::move(buffer));
  return program_.weights.emplace_back(std::move(weight)).buffer;
}

}  // namespace ingot::compiler
