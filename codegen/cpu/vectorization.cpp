#include "codegen/cpu/vectorization.h"
#include "codegen/text/code.h"
#include "compiler/ir/loop_queries.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>

namespace ingot::compiler {
namespace {

/// Those of ingot/cpu/simd. A scalar call of any of them costs as much as a whole vector.
constexpr std::array<std::string_view, 16> kVectorFunctions = {
    "abs", "ceil",  "cos",   "erf",     "exp", "expm1", "floor", "hypot",
    "log", "log1p", "round", "sigmoid", "sin", "sqrt",  "tanh",  "trunc"};

constexpr std::array<std::string_view, 11> kFloat64Functions = {
    "abs", "cos", "erf", "exp", "expm1", "log", "log1p", "sigmoid", "sin", "sqrt", "tanh"};

/// Fewer lanes than this do not repay the masks.
constexpr std::int64_t kMinLanes = 4;

bool is_vector_type(DType dtype, DType real) {
  return dtype == real || dtype == DType::kBool || (real == DType::kFloat32 && is_byte(dtype));
}

bool is_vector_function(std::string_view name, DType real) {
  return real == DType::kFloat32 ? std::ranges::binary_search(kVectorFunctions, name)
                                 : std::ranges::binary_search(kFloat64Functions, name);
}

/// Whether an operation whose result is a byte gives the same on the floats that stand for bytes.
bool suits_bytes(Op op) {
  return op == Op::kLoad || op == Op::kCast || op == Op::kMinimum || op == Op::kMaximum ||
         op == Op::kSelect || op == Op::kBranch;
}

bool is_short(Symbol axis) { return known_lt(*axis->extent, kMinLanes); }

/// Whether an int32 is adjacent elements, converted floats, or a sum of such.
bool has_integer_lanes(Expr value, Symbol axis) {
  if (value.dtype() != DType::kInt32) return false;
  if (value->op == Op::kLoad) return stride_along(value->index, axis) == Sym(1);
  if (value->op == Op::kCast) return value->operands[0].dtype() == DType::kFloat32;
  return value->op == Op::kAdd && has_integer_lanes(value->operands[0], axis) &&
         has_integer_lanes(value->operands[1], axis);
}

/// The float32 values from which `has_integer_lanes` converts.
std::vector<Expr> floats_in(Expr integers) {
  if (integers->op == Op::kCast) return {integers->operands[0]};
  std::vector<Expr> all;
  for (const Expr operand : integers->operands)
    std::ranges::copy(floats_in(operand), std::back_inserter(all));
  return all;
}

bool is_converted_float(Expr value) {
  return value->op == Op::kCast && value->operands[0].dtype() == DType::kFloat32;
}

/// Whether a value of 16 bits is adjacent elements, or rounded floats.
bool has_half_lanes(Expr value, Symbol axis) {
  if (!is_half(value.dtype())) return false;
  return value->op == Op::kLoad ? stride_along(value->index, axis) == Sym(1)
                                : is_converted_float(value);
}

/// Whether vectors of `real` can make the store, if its elements are adjacent.
bool has_vector_store(Expr value, Symbol axis, DType real) {
  if (is_vector_type(value.dtype(), real)) return true;
  if (real != DType::kFloat32) return false;
  if (value.dtype() == DType::kInt64 || is_half(value.dtype()))
    return is_converted_float(value) && contains(value->symbols, axis);
  return has_integer_lanes(value, axis) ||
         (value.dtype() == DType::kComplex64 && value->text == "make_complex");
}

/// What vectorizing some values along an axis would come to.
struct Survey {
  DType real;
  /// Whether reductions along rows count as vectors.
  bool by_rows = true;
  int operations = 0, functions = 0, by_lane = 0, strided = 0;
  /// Lane-by-lane work and strided loads that are inside a reduction.
  int repeated_losses = 0;
  std::unordered_set<Expr> seen;

  void add(Expr value, Symbol axis, bool is_repeated) {
    if (!contains(value->symbols, axis) || !seen.insert(value).second) return;
    if (by_rows && real == DType::kFloat32 && is_row_reduction(value, axis)) {
      // It saves as much as a function does.
      ++functions;
      return;
    }
    const bool is_native = has_vector_form(value, axis, real);
    const Expr read = is_complex_part(value) ? value->operands[0] : value;
    const bool is_strided =
        is_native && read->op == Op::kLoad && stride_along(read->index, axis) != Sym(1);
    by_lane += !is_native;
    strided += is_strided;
    repeated_losses +=
        (is_repeated && (!is_native || is_strided)) || (!is_native && value->has_reduction);
    if (!is_native || margin_of(value) || is_position(value, axis)) return;
    operations += value->op != Op::kLoad;
    if (is_complex_part(value)) return;
    if (value->op == Op::kCast && value->operands[0].dtype() == DType::kInt32) {
      for (const Expr part : floats_in(value->operands[0])) add(part, axis, is_repeated);
      return;
    }
    if (value->op == Op::kCast && is_half(value->operands[0].dtype())) {
      for (const Expr part : value->operands[0]->operands) add(part, axis, is_repeated);
      return;
    }
    functions += value->op == Op::kFunction;
    // A reduction that cannot fill a vector itself counts as if it were written out.
    const bool repeats =
        value->op == Op::kReduce && !known_le(iterations_of(value->axes), kMinLanes);
    for (const Expr operand : value->operands) add(operand, axis, is_repeated || repeats);
  }

  bool pays() const {
    if (repeated_losses > 0) return false;
    return functions > 0 || (by_lane == 0 && strided <= operations) ||
           operations > 8 * by_lane + strided;
  }
};

}  // namespace

bool is_position(Expr value, Symbol axis) {
  if (value->op != Op::kCast || value.dtype() != DType::kFloat32) return false;
  const Expr source = value->operands[0];
  return source->op == Op::kIndex && stride_along(source->index, axis) == Sym(1) &&
         known_le(0, source->index) && known_le(source->index, 1 << 24);
}

DType real_of_lanes(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

bool has_vector_form(Expr value, Symbol axis, DType real) {
  if (!is_vector_type(value.dtype(), real)) return false;
  if (is_byte(value.dtype()) && !suits_bytes(value->op)) return false;
  if (is_position(value, axis)) return true;
  if (const std::optional<Sym> margin = margin_of(value)) {
    if (real != DType::kFloat32) return false;
    return stride_along(*margin, axis) == Sym(1) || stride_along(*margin, axis) == Sym(-1);
  }
  if (real == DType::kFloat32 && value.dtype() == real) {
    if (is_complex_part(value)) return stride_along(value->operands[0]->index, axis).has_value();
    if (value->op == Op::kCast &&
        (has_integer_lanes(value->operands[0], axis) || has_half_lanes(value->operands[0], axis)))
      return true;
  }
  const auto varies = [&](Expr part) { return contains(part->symbols, axis); };
  const auto has_vector_type = [&](Expr operand) { return is_vector_type(operand.dtype(), real); };
  if (!std::ranges::all_of(value->operands, has_vector_type)) return false;
  switch (value->op) {
    case Op::kLoad: {
      const std::optional<Sym> stride = stride_along(value->index, axis);
      return stride && (value.dtype() == real || (real == DType::kFloat32 && *stride == 1));
    }
    case Op::kFunction:
      return value.dtype() == real && is_vector_function(value->text, real);
    case Op::kBranch:
      return !varies(value->operands[0]);
    case Op::kChecked:
      return false;
    case Op::kReduce:
      return value.dtype() == real && std::ranges::none_of(value->axes, [&](Symbol inner) {
               return varies(integer(*inner->extent));
             });
    default:
      return true;
  }
}

bool is_complex_part(Expr value) {
  return value->op == Op::kFunction && (value->text == "real" || value->text == "imag") &&
         value->operands[0]->op == Op::kLoad && value->operands[0].dtype() == DType::kComplex64;
}

bool is_row_reduction(Expr value, Symbol axis) {
  constexpr std::int64_t kMaxRowLength = 128, kMinRows = 8;
  if (value->op != Op::kReduce || value.dtype() != DType::kFloat32 || value->can_fault ||
      !contains(value->symbols, axis) || !known_le(iterations_of(value->axes), kMaxRowLength) ||
      known_lt(*axis->extent, kMinRows) || !should_vectorize_reduction(value))
    return false;
  Survey across{DType::kFloat32, false};
  across.add(value, axis, false);
  return across.repeated_losses > 0;
}

std::vector<Expr> stored_parts(Expr value, Symbol axis) {
  if (is_complex(value.dtype())) return value->operands;
  const bool converts =
      is_byte(value.dtype()) || is_half(value.dtype()) || value.dtype() == DType::kInt64;
  return {converts && is_converted_float(value) && contains(value->symbols, axis)
              ? value->operands[0]
              : value};
}

std::vector<Expr> transposed_loads(const Loop& loop) {
  constexpr std::int64_t kMinSide = 8;
  if (loop.axes.size() < 2 || loop.stores.size() != 1) return {};
  const Axis outer = loop.axes.end()[-2], inner = loop.axes.back();
  const Store& store = loop.stores[0];
  for (const Axis axis : {outer, inner}) {
    if (axis.is_ordered || known_lt(*axis.symbol->extent, kMinSide) ||
        !is_uniform(*axis.symbol->extent))
      return {};
  }
  if (!is_true(store.condition) || real_of_lanes(store.buffer->dtype) != DType::kFloat32) return {};
  std::vector<Expr> loads = certain_parts(store.value);
  std::erase_if(loads, [&](Expr read) {
    if (read->op != Op::kLoad || read.dtype() != DType::kFloat32 || read->buffer == store.buffer)
      return true;
    const std::optional<Sym> stride = stride_along(read->index, inner.symbol);
    return stride_along(read->index, outer.symbol) != Sym(1) || !stride || stride == Sym(0) ||
           stride == Sym(1);
  });
  return !loads.empty() && should_vectorize(loop.stores, inner.symbol, loads) ? loads
                                                                              : std::vector<Expr>();
}

bool should_vectorize(const std::vector<Store>& stores, Symbol axis,
                      const std::vector<Expr>& at_hand) {
  if (stores.empty()) return false;
  Survey survey{real_of_lanes(stores[0].buffer->dtype)};
  survey.seen.insert(at_hand.begin(), at_hand.end());
  for (const Store& store : stores) {
    const std::optional<Sym> stride = stride_along(store.offset, axis);
    const DType dtype = store.buffer->dtype;
    if (real_of_lanes(dtype) != survey.real || !has_vector_store(store.value, axis, survey.real))
      return false;
    if (!stride || *stride == 0) return false;
    if (contains(store.condition->symbols, axis)) return false;
    if (*stride != 1 && dtype != survey.real) return false;
    survey.strided += *stride != 1;
    const bool holds_integers = dtype == DType::kInt32;
    for (const Expr part :
         holds_integers ? floats_in(store.value) : stored_parts(store.value, axis))
      survey.add(part, axis, false);
  }
  return survey.pays() && (!is_short(axis) || (survey.functions > 0 && axis->extent != Sym(1)));
}

bool should_vectorize_reduction(Expr reduction) {
  Survey survey{real_of_lanes(reduction.dtype())};
  survey.operations = 1;
  survey.add(reduction->operands[0], reduction->axes.back(), false);
  return reduction.dtype() == survey.real && !is_short(reduction->axes.back()) && survey.pays();
}

}  // namespace ingot::compiler
