#include "codegen/cpu/vectorization.h"
#include "compiler/ir/loop_queries.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>

namespace ingot::compiler {
namespace {

/// Those of ingot/cpu/simd. A scalar call of any of them costs as much as a whole vector.
constexpr std::array<std::string_view, 15> kVectorFunctions = {
    "abs",   "ceil",  "cos",     "erf", "exp",  "expm1", "floor", "log",
    "log1p", "round", "sigmoid", "sin", "sqrt", "tanh",  "trunc"};

constexpr std::array<std::string_view, 10> kFloat64Functions = {
    "abs", "cos", "exp", "expm1", "log", "log1p", "sigmoid", "sin", "sqrt", "tanh"};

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

/// What vectorizing some values along an axis would come to.
struct Survey {
  DType real;
  int operations = 0, functions = 0, by_lane = 0, strided = 0;
  /// Lane-by-lane work and strided loads that are inside a reduction.
  int repeated_losses = 0;
  std::unordered_set<Expr> seen;

  void add(Expr value, Symbol axis, bool is_repeated) {
    if (!contains(value->symbols, axis) || !seen.insert(value).second) return;
    const bool is_native = has_vector_form(value, axis, real);
    const bool is_strided =
        is_native && value->op == Op::kLoad && stride_along(value->index, axis) != Sym(1);
    by_lane += !is_native;
    strided += is_strided;
    repeated_losses +=
        (is_repeated && (!is_native || is_strided)) || (!is_native && value->has_reduction);
    if (!is_native || margin_of(value) || is_position(value, axis)) return;
    operations += value->op != Op::kLoad;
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
  const auto varies = [&](Expr part) { return contains(part->symbols, axis); };
  const auto has_vector_type = [&](Expr operand) { return is_vector_type(operand.dtype(), real); };
  if (!std::ranges::all_of(value->operands, has_vector_type)) return false;
  switch (value->op) {
    case Op::kLoad: {
      const std::optional<Sym> stride = stride_along(value->index, axis);
      return stride && (value.dtype() == real || (real == DType::kFloat32 && *stride == 1));
    }
    case Op::kFunction:
      return value->operands.size() == 1 && value.dtype() == real &&
             is_vector_function(value->text, real);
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

bool should_vectorize(const std::vector<Store>& stores, Symbol axis) {
  if (stores.empty()) return false;
  Survey survey{real_of_lanes(stores[0].buffer->dtype)};
  for (const Store& store : stores) {
    const std::optional<Sym> stride = stride_along(store.offset, axis);
    const DType dtype = store.buffer->dtype;
    if (real_of_lanes(dtype) != survey.real || !is_vector_type(dtype, survey.real)) return false;
    if (!stride || *stride == 0) return false;
    if (contains(store.condition->symbols, axis)) return false;
    if (*stride != 1 && dtype != survey.real) return false;
    survey.strided += *stride != 1;
    survey.add(store.value, axis, false);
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
