#include "compiler/lowering/weight_table.h"

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cpu/pair_sums.h>
#include <ingot/cpu/winograd_matrices.h>

#include <tuple>

#include "compiler/ir/loop_queries.h"
#include "compiler/ir/precision.h"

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

bool swaps_two_dims(const Node& node) {
  if (node.results[0]->type.shape.size() != 2) return false;
  const auto is_odd = [](Expr dim) { return integer_value(dim).value() % 2 != 0; };
  if (node.op == "aten.permute.default")
    return is_odd(std::get<std::vector<Expr>>(*node.find("dims"))[0]);
  if (node.op == "aten.transpose.int")
    return is_odd(std::get<Expr>(*node.find("dim0")) + std::get<Expr>(*node.find("dim1")));
  return node.op == "aten.t.default" || node.op == "aten.numpy_T.default" ||
         node.op == "aten.mT.default";
}

/// Gives equal views one form, so that an embedding and the head that is tied to it share an entry.
void normalize(Weight& weight) {
  for (std::size_t dim = weight.sizes.size(); dim-- > 0;) {
    if (weight.sizes[dim] != 1) continue;
    weight.sizes.erase(weight.sizes.begin() + dim);
    weight.strides.erase(weight.strides.begin() + dim);
  }
  const Node* producer = weight.source->producer;
  if (producer == nullptr || weight.offset != 0 || !swaps_two_dims(*producer)) return;
  using Sizes = std::vector<std::int64_t>;
  const Shape& shape = weight.source->type.shape;
  const std::int64_t rows = shape[0].hint(), columns = shape[1].hint();
  if (weight.sizes == Sizes{rows, columns} && weight.strides == Sizes{columns, 1}) {
    weight.strides = {1, rows};
  } else if (weight.sizes == Sizes{columns, rows} && weight.strides == Sizes{1, columns}) {
    weight.strides = {rows, 1};
  } else {
    return;
  }
  weight.source = operands_of(*producer)[0];
}

/// The same elements in the same order, with those dimensions taken apart that a reshape has merged
/// out of a weight's.
Tensor unmerged(Tensor tensor) {
  const std::vector<Expr> reads = loads_in(tensor.body());
  if (reads.size() != 1 || reads[0]->buffer->storage != Storage::kWeight) return tensor;
  const Indices axes = indices_of(tensor.shape());
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    const std::optional<Symbol> axis = axes[dim].symbol();
    const std::optional<Sym> inner = axis ? find_divisor(reads[0]->index, *axis) : std::nullopt;
    if (!inner || !inner->constant() || inner == Sym(1)) continue;
    const Sym outer = floor_div(tensor.size(dim), *inner);
    return unmerged(reshape(tensor, inserted(with(tensor.shape(), dim, *inner), dim, outer)));
  }
  return tensor;
}

}  // namespace

Shape Packing::shape() const {
  const bool is_int4 = precision == Precision::kInt4;
  if (encoding == Encoding::kDense) return {rows, columns};
  if (encoding == Encoding::kWinogradLine)
    return {6, ceil_div(columns, kPanelWidth), winograd_line_depth(matrices.hint(), rows.hint()),
            kPanelWidth};
  if (encoding == Encoding::kPairSums)
    return {paired_passes(rows.hint()), pair_sums_stride(columns.hint())};
  if (encoding == Encoding::kIntegerRows) return {rows, is_int4 ? ceil_div(columns, 2) : columns};
  if (encoding == Encoding::kRowScales)
    return {rows, is_int4 ? ceil_div(columns, kInt4RowGroup) : Sym(1)};
  if (encoding == Encoding::kQuantizedPanels && is_int4)
    return {matrices, nibble_bytes(rows.hint(), columns.hint())};
  if (is_narrow(precision))
    return {matrices, narrow_bytes(narrow_type(precision), rows.hint(), columns.hint())};
  Sym count = matrices;
  if (encoding != Encoding::kPanels) count = encoding == Encoding::kWinograd2 ? 16 : 36;
  return {count, ceil_div(columns, kPanelWidth), rows, kPanelWidth};
}

DType Packing::dtype(DType of_tensor) const {
  if (precision == Precision::kFloat32 || encoding == Encoding::kPairSums) return DType::kFloat32;
  if (!is_narrow(precision)) return of_tensor;
  if (encoding == Encoding::kDense)
    return precision == Precision::kFloat16 ? DType::kFloat16 : DType::kBFloat16;
  if (encoding == Encoding::kRowScales) return DType::kFloat32;
  const bool is_signed = encoding == Encoding::kIntegerRows && precision == Precision::kInt8;
  return is_signed ? DType::kInt8 : DType::kUInt8;
}

Buffer* WeightTable::entry_of(const Value& value) {
  const Shape& shape = value.type.shape;
  return find_or_add({.source = &value,
                      .sizes = constants_of(shape).value(),
                      .strides = constants_of(row_major_strides(shape)).value()},
                     {value.name, value.type.dtype, shape});
}

std::optional<Weight> WeightTable::view_of(const Tensor& tensor) const {
  const std::optional<Strided> view = find_strided(unmerged(tensor));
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
  if (is_narrow(weight->precision)) {
    normalize(*weight);
    entry_of(*weight->source);  // A value's own entry must be its first.
  } else if (Buffer* entry = tied_entry(*weight)) {
    return entry;
  }
  return find_or_add(*weight,
                     {weight->source->name, packing->dtype(tensor.dtype()), packing->shape()});
}

/// The panels that an embedding has of its table, which the head that is tied to it can share.
Buffer* WeightTable::tied_entry(Weight weight) const {
  normalize(weight);
  if (!program_.precision.tied_tables.contains(weight.source)) return nullptr;
  for (Weight known : program_.weights) {
    normalize(known);
    if (known.source == weight.source && key_of(known) == key_of(weight)) return known.buffer;
  }
  return nullptr;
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
