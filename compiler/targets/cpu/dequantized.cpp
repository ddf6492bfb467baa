#include "compiler/targets/cpu/dequantized.h"

#include <ingot/cpu/narrow_arguments.h>
#include <cmath>

#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

/// Without the casts that keep its value, as far as their type can.
Expr bare(Expr value) {
  while (value->op == Op::kCast && (is_floating(value.dtype()) ||
                                    (is_integer(value->operands[0].dtype()) &&
                                     size_of(value.dtype()) > size_of(value->operands[0].dtype()))))
    value = value->operands[0];
  return value;
}

struct AffineParts {
  Expr level, zero_point, scale, offset;
};

/// `stage` is how many of the three operations may still be in `value`.
std::optional<AffineParts> parts_of(Expr value, int stage) {
  value = bare(value);
  if (is_byte(value.dtype())) return AffineParts{value};
  const bool is_shift = value->op == Op::kSubtract;
  if (is_shift                     ? stage < 1
      : value->op == Op::kMultiply ? stage < 2
                                   : value->op != Op::kAdd || stage < 3)
    return std::nullopt;
  const int own = is_shift ? 1 : value->op == Op::kMultiply ? 2 : 3;
  for (int side = 0; side < (is_shift ? 1 : 2); ++side) {
    std::optional<AffineParts> parts = parts_of(value->operands[side], own - 1);
    if (!parts) continue;
    (own == 1   ? parts->zero_point
     : own == 2 ? parts->scale
                : parts->offset) = value->operands[1 - side];
    return parts;
  }
  return std::nullopt;
}

/// Whether each `size` rows of [matrices, rows, columns] are equal.
bool has_groups_of(const Tensor& factor, std::int64_t size) {
  if (!factor) return true;
  const Symbol member = Symbol::axis(size);
  const Sym first = Symbol::axis(floor_div(factor.size(1), size)) * Sym(size);
  return !contains(factor.at(with(indices_of(factor.shape()), 1, first + member))->symbols, member);
}

/// `kept` is a type that the kernel takes besides float32.
std::optional<Pointer> packed_factor(Builder& build, const Tensor& factor, std::int64_t size,
                                     DType kept) {
  if (!factor) return std::nullopt;
  const Tensor groups = narrow(factor, 1, 0, floor_div(factor.size(1), size), size);
  const Expr stored = bare(groups.body());
  Packing packing{Encoding::kPanels, groups.size(0), groups.size(1), groups.size(2)};
  if (stored.dtype() != kept) packing.precision = Precision::kFloat32;
  if (Buffer* entry = build.weights().rearranged(
          {stored.dtype(), groups.shape(), [&](const Indices&) { return stored; }}, packing))
    return Pointer{entry};
  return build.packed(convert(groups, DType::kFloat32),
                      {Encoding::kPanels, packing.matrices, packing.rows, packing.columns});
}

bool has_four_bits(const PrecisionPolicy& policy, const Value* levels) {
  while (levels->producer != nullptr && is_view(*levels->producer))
    levels = first_operand(*levels->producer);
  return levels->producer != nullptr ? levels->producer->op == "ingot.unpack_int4"
                                     : policy.nibble_tensors.contains(levels);
}

}  // namespace

std::optional<Dequantized> read_dequantized(const Tensor& tensor) {
  const std::optional<AffineParts> parts =
      is_floating(tensor.dtype()) ? parts_of(tensor.body(), 3) : std::nullopt;
  if (!parts) return std::nullopt;
  const auto as_tensor = [&](Expr part) {
    return part ? Tensor(part.dtype(), tensor.shape(), [&](const Indices&) { return part; })
                : Tensor();
  };
  return Dequantized{as_tensor(parts->level), as_tensor(parts->zero_point), as_tensor(parts->scale),
                     as_tensor(parts->offset)};
}

bool is_constant_along(const Tensor& tensor, int dim) {
  const std::optional<Symbol> axis =
      tensor ? indices_of(tensor.shape())[dim].symbol() : std::nullopt;
  return !axis || !contains(tensor.body()->symbols, *axis);
}

std::optional<StoredLevels> stored_levels(Builder& build, const Tensor& weight, Sym matrices,
                                          Sym rows, Sym columns) {
  const std::optional<Dequantized> whole = read_dequantized(weight);
  const Value* source = whole ? build.weights().source_of(whole->levels) : nullptr;
  if (source == nullptr || !rows.constant()) return std::nullopt;
  const auto as_matrices = [&](const Tensor& factor) {
    return factor ? reshape(factor, {matrices, rows, columns}) : factor;
  };
  Tensor zero_points = as_matrices(whole->zero_points);
  const Tensor scales = as_matrices(whole->scales), offsets = as_matrices(whole->offsets);
  const auto suits = [&](std::int64_t size) {
    return rows.hint() % size == 0 && has_groups_of(zero_points, size) &&
           has_groups_of(scales, size) && has_groups_of(offsets, size);
  };
  std::int64_t size = rows.hint();
  while (size > 0 && !suits(size)) size = (size - 1) / kLevelGroupUnit * kLevelGroupUnit;
  if (size == 0) return std::nullopt;

  const bool is_small = has_four_bits(build.program().precision, source);
  const Precision precision = is_small ? Precision::kInt4 : Precision::kInt8;
  std::int64_t least = whole->levels.dtype() == DType::kUInt8 ? 0 : is_small ? -8 : -128;
  const std::optional<double> fixed =
      zero_points ? real_value(cast(DType::kFloat64, zero_points.body())) : std::nullopt;
  if (fixed && std::abs(*fixed) <= 256 && *fixed == std::round(*fixed)) {
    least -= static_cast<std::int64_t>(*fixed);
    zero_points = {};
  }
  return StoredLevels{
      build.packed(whole->levels, {Encoding::kQuantizedPanels, matrices, rows, columns, precision}),
      precision,
      {is_small ? 4 : 8, least, size, packed_factor(build, scales, size, DType::kBFloat16),
       packed_factor(build, zero_points, size, DType::kInt8),
       packed_factor(build, offsets, size, DType::kBFloat16)}};
}

}  // namespace ingot::compiler
