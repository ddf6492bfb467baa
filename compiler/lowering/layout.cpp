// Where tensors lie in memory, and where they had best be put.
#include <algorithm>
#include <cmath>

#include "compiler/lowering/tensor.h"

namespace ingot::compiler {
namespace {

/// About how far `offset` moves with each step along `axis`, even if it does so unevenly.
double mean_stride(Sym offset, Sym axis) {
  const std::optional<Symbol> symbol = axis.symbol();
  if (!symbol || !offset.depends_on(*symbol)) return 0;
  if (const auto stride = stride_along(offset, *symbol)) {
    return std::fabs(static_cast<double>(stride->hint()));
  }
  // An index that is data is taken to move as its axis does.
  offset = replace_symbols(offset, [&](Symbol part) {
    return part->definition && contains(part->dependencies, *symbol) ? axis : Sym(part);
  });
  const std::int64_t last = std::max<std::int64_t>((*symbol)->extent->hint() - 1, 1);
  const std::int64_t span =
      substitute(offset, {{*symbol, last}}).hint() - substitute(offset, {{*symbol, 0}}).hint();
  return std::fabs(static_cast<double>(span)) / static_cast<double>(last);
}

Expr without_casts(Expr value) {
  while (value->op == Op::kCast) value = value->operands[0];
  return value;
}

bool is_plain_load(Expr value) {
  return value->op == Op::kLoad && !integer(value->index)->reads_memory;
}

/// Whether the value is a stored byte, less a zero point and times a scale that are at hand.
bool is_scaled_byte(Expr value) {
  for (const Op op : {Op::kMultiply, Op::kSubtract}) {
    if (value->op != op) continue;
    const Expr parameter = without_casts(value->operands[1]);
    if (parameter->op != Op::kConstant && !is_plain_load(parameter)) return false;
    value = without_casts(value->operands[0]);
  }
  return is_plain_load(value) && is_integer(value.dtype()) && size_of(value.dtype()) == 1;
}

}  // namespace

Sym Strided::offset_of(const Indices& indices) const {
  Sym position = offset;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] != 1) position += indices.at(dim) * strides[dim];
  }
  return position;
}

Expr Strided::at(const Indices& indices) const {
  return cast(compute_type(buffer->dtype), load(buffer, offset_of(indices)));
}

Store Strided::store(const Indices& indices, Expr value, Expr condition) const {
  return {buffer, offset_of(indices), cast(buffer->dtype, value), condition};
}

Tensor Strided::tensor() const {
  return {buffer->dtype, shape, [&](const Indices& index) { return at(index); }};
}

Strided Strided::narrow(int dim, Sym start, Sym length) const {
  return {buffer, offset + start * strides[dim], with(shape, dim, length), strides};
}

std::optional<Strided> find_strided(const Tensor& tensor) {
  const Expr read = without_casts(tensor.body());
  if (read->op != Op::kLoad || read->can_fault) return std::nullopt;
  const bool is_widened = tensor.dtype() == compute_type(read.dtype());
  if (read.dtype() != tensor.dtype() && !is_widened) return std::nullopt;
  if (tensor.body() != cast(compute_type(read.dtype()), read)) return std::nullopt;

  Strided view{read->buffer, read->index, tensor.shape(), {}};
  const Indices axes = indices_of(tensor.shape());
  for (const Sym axis : axes) {
    const auto stride = axis.symbol() ? stride_along(read->index, *axis.symbol()) : Sym(0);
    if (!stride) return std::nullopt;
    view.strides.push_back(*stride);
    view.offset = view.offset - *stride * axis;
  }
  const bool is_affine = std::ranges::none_of(
      axes, [&](Sym axis) { return axis.symbol() && view.offset.depends_on(*axis.symbol()); });
  return is_affine && !integer(view.offset)->reads_memory ? std::optional(view) : std::nullopt;
}

Shape dense_strides(const Shape& shape, const Dims& order) {
  if (order.empty()) return row_major_strides(shape);
  Shape strides(shape.size());
  Sym stride = 1;
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    strides[*dim] = stride;
    stride *= shape[*dim];
  }
  return strides;
}

Dims natural_order(const Tensor& tensor) {
  const Indices axes = indices_of(tensor.shape());
  std::vector<double> best(axes.size());
  double best_weight = 0;
  for (const Expr read : loads_in(tensor.body())) {
    std::vector<double> strides;
    // Between equals, follow what a kernel wrote: the next kernel will likely want the same.
    double weight = read->buffer->storage == Storage::kTemporary ? 1.5 : 1;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      strides.push_back(mean_stride(read->index, axes[dim]));
      if (strides.back() > 0) weight *= std::max(2.0, static_cast<double>(tensor.size(dim).hint()));
    }
    if (weight <= best_weight) continue;
    best = strides;
    best_weight = weight;
  }

  // The dimensions that the operand does not move along stay where they are.
  Dims order = all_dims(tensor.rank()), moving;
  std::ranges::copy_if(order, std::back_inserter(moving), [&](int dim) { return best[dim] > 0; });
  Dims sorted = moving;
  std::ranges::stable_sort(sorted, std::greater{}, [&](int dim) { return best[dim]; });
  for (std::size_t k = 0; k < moving.size(); ++k) order[moving[k]] = sorted[k];
  return order;
}

bool is_cheap(const Tensor& tensor) {
  const Expr value = without_casts(tensor.body());
  if (value->can_fault || value->has_reduction) return false;
  if (is_plain_load(value) || is_scaled_byte(value)) return true;
  if (value->reads_memory) return false;
  int cost = 0;
  visit(value, [&](Expr node) {
    cost += node->op == Op::kFunction ? 10 : static_cast<int>(!node->operands.empty());
  });
  return cost <= 4;
}

}  // namespace ingot::compiler
