// Building expressions: interning, and the folding that every constructor does.
#include "compiler/ir/expr.h"

#include <ingot/index.h>
#include <ingot/scalar.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_set>

#include "compiler/ir/context.h"
#include "compiler/ir/error.h"
#include "compiler/ir/loops.h"
#include "compiler/ir/polynomial.h"

namespace ingot::compiler {
namespace {

// Constants compare by their bits, which tells the zeros apart and makes NaN equal to itself.
std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(value); }

struct NodeHash {
  std::size_t operator()(const ExprNode& node) const {
    std::size_t hash = mix_hash(static_cast<std::size_t>(node.op) + 1, node.integer);
    hash = mix_hash(mix_hash(hash, bits_of(node.real)), node.index.id());
    hash = mix_hash(hash, reinterpret_cast<std::size_t>(node.buffer));
    for (const Expr operand : node.operands) hash = mix_hash(hash, operand->id);
    return hash;
  }
};

struct NodeEqual {
  bool operator()(const ExprNode& a, const ExprNode& b) const {
    return a.op == b.op && a.dtype == b.dtype && a.operands == b.operands &&
           a.integer == b.integer && bits_of(a.real) == bits_of(b.real) &&
           bits_of(a.imaginary) == bits_of(b.imaginary) && a.index == b.index &&
           a.buffer == b.buffer && a.text == b.text && a.origin == b.origin &&
           a.reduction == b.reduction && a.axes == b.axes;
  }
};

Expr intern_node(ExprNode node) {
  struct Nodes : std::unordered_set<ExprNode, NodeHash, NodeEqual> {};
  auto& nodes = CompilerContext::state<Nodes>();
  if (const auto found = nodes.find(node); found != nodes.end()) return Expr(&*found);
  node.id = static_cast<std::int64_t>(nodes.size());
  node.symbols = node.index.symbols();
  node.reads_memory = node.op == Op::kLoad;
  node.can_fault = node.op == Op::kChecked;
  node.has_reduction = node.op == Op::kReduce;
  for (const Expr child : children_of(Expr(&node))) {
    merge_into(node.symbols, child->symbols);
    node.reads_memory |= child->reads_memory;
    node.can_fault |= child->can_fault;
    node.has_reduction |= child->has_reduction;
  }
  for (const Symbol axis : node.axes) merge_into(node.symbols, axis->extent->symbols());
  for (const Symbol axis : node.axes) std::erase(node.symbols, axis);
  return Expr(&*nodes.insert(std::move(node)).first);
}

Expr make(Op op, DType dtype, std::vector<Expr> operands) {
  return intern_node({.op = op, .dtype = dtype, .operands = std::move(operands)});
}

bool is_exact(DType dtype) { return dtype == DType::kBool || is_integer(dtype); }
bool is_constant(Expr value) { return value->op == Op::kConstant; }
bool is_number(Expr value, double number) { return real_value(value) == number; }

Expr wrapped(DType dtype, std::uint64_t value) {
  const int spare_bits = 64 - 8 * static_cast<int>(size_of(dtype));
  std::int64_t result = static_cast<std::int64_t>(value << spare_bits) >> spare_bits;
  if (is_unsigned(dtype)) result = static_cast<std::int64_t>(value << spare_bits >> spare_bits);
  if (dtype == DType::kBool) result = value != 0;
  return intern_node({.dtype = dtype, .integer = result});
}

double rounded(DType dtype, double value) {
  if (real_type(dtype) == DType::kFloat64) return value;
  const auto single = static_cast<float>(value);
  if (dtype == DType::kFloat16) return static_cast<float>(Half(single));
  return dtype == DType::kBFloat16 ? static_cast<float>(BFloat16(single)) : single;
}

/// Whether it differs from element to element, as the values of `arange` do. Unlike a size, such an
/// integer may be mixed and multiplied without end.
bool varies(Sym value) {
  return std::ranges::any_of(value.symbols(), [](Symbol symbol) { return !!symbol->extent; });
}

/// A bound on the value and on each of its terms, as long as no symbol passes 2^31.
double magnitude_of(Sym value) {
  double sum = 0;
  for (const Term& term : value.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const Atom* atom : term.factors) {
      const Range range = Sym(atom).range();
      const double likely =
          atom->symbol ? 0x1p31 : std::max(magnitude_of(atom->left), magnitude_of(atom->right));
      product *= std::min(
          likely, std::max(-static_cast<double>(range.min), static_cast<double>(range.max)));
    }
    sum += product;
  }
  return sum;
}

/// The value as a symbolic integer, if it is one and simple enough to calculate with.
std::optional<Sym> small_index(Expr value) {
  if (value.dtype() != DType::kInt64) return std::nullopt;
  if (value->op != Op::kIndex && !is_constant(value)) return std::nullopt;
  const Sym index = is_constant(value) ? Sym(value->integer) : value->index;
  constexpr std::int64_t kLimit = std::int64_t{1} << 30, kMaxComplexity = 100;
  if (index.complexity() > kMaxComplexity && varies(index)) return std::nullopt;
  for (const Term& term : index.terms()) {
    if (term.coefficient > kLimit || term.coefficient < -kLimit) return std::nullopt;
  }
  return index;
}

void check_same_type(Expr a, Expr b) {
  if (a.dtype() == b.dtype()) return;
  internal_error("operands of types " + std::string(name_of(a.dtype())) + " and " +
                 std::string(name_of(b.dtype())));
}

/// `apply` is the operator for every kind of number.
template <typename Apply>
Expr arithmetic(Op op, Expr a, Expr b, const Apply& apply) {
  const DType dtype = a.dtype();
  if (is_constant(a) && is_constant(b) && !is_complex(dtype)) {
    if (!is_exact(dtype)) return constant(dtype, apply(a->real, b->real));
    return wrapped(dtype, apply(static_cast<std::uint64_t>(a->integer),
                                static_cast<std::uint64_t>(b->integer)));
  }
  const std::optional<Sym> left = small_index(a), right = small_index(b);
  if (!left || !right) return make(op, dtype, {a, b});
  // Symbolic integers never wrap around, so one that might stays an expression.
  const Sym result = apply(*left, *right);
  return varies(result) && magnitude_of(result) >= 0x1p63 ? make(op, dtype, {a, b})
                                                          : integer(result);
}

/// -1, 0 or 1 for two real constants; empty otherwise, and for NaN.
std::optional<int> compare_constants(Expr a, Expr b) {
  if (!is_constant(a) || !is_constant(b) || is_complex(a.dtype())) return std::nullopt;
  const auto sign = [](auto x, auto y) {
    return static_cast<int>(x > y) - static_cast<int>(x < y);
  };
  if (a.dtype() == DType::kUInt64) {
    return sign(static_cast<std::uint64_t>(a->integer), static_cast<std::uint64_t>(b->integer));
  }
  if (is_exact(a.dtype())) return sign(a->integer, b->integer);
  if (std::isnan(a->real) || std::isnan(b->real)) return std::nullopt;
  return sign(a->real, b->real);
}

Expr extreme_of_two(Op op, Expr a, Expr b) {
  check_same_type(a, b);
  const bool is_minimum = op == Op::kMinimum;
  if (a.dtype() == DType::kBool) return is_minimum ? a & b : a | b;
  if (a == b) return a;
  if (const auto order = compare_constants(a, b)) return (*order < 0) == is_minimum ? a : b;
  const Expr neutral = is_minimum ? highest(a.dtype()) : lowest(a.dtype());
  if (a == neutral || b == neutral) return a == neutral ? b : a;
  const std::optional<Sym> left = small_index(a), right = small_index(b);
  if (left && right) return integer(is_minimum ? min(*left, *right) : max(*left, *right));
  return make(op, a.dtype(), {a, b});
}

template <typename Apply>
Expr bitwise(Op op, Expr a, Expr b, const Apply& apply) {
  check_same_type(a, b);
  invariant(is_exact(a.dtype()), "a bitwise operator needs integers");
  if (is_constant(a) && is_constant(b)) return wrapped(a.dtype(), apply(a->integer, b->integer));
  if (is_constant(a)) std::swap(a, b);
  if (is_number(b, 0)) return op == Op::kAnd ? b : a;
  if (is_true(b)) return op == Op::kAnd ? a : op == Op::kOr ? b : ~a;
  return a == b && op != Op::kXor ? a : make(op, a.dtype(), {a, b});
}

Expr fold_function(DType dtype, const std::string& name, const std::vector<Expr>& operands) {
  if (operands.empty() || operands[0].dtype() != dtype) return {};
  if (operands.size() == 2 && (name == "floor_divide" || name == "remainder")) {
    const std::optional<Sym> a = small_index(operands[0]), b = small_index(operands[1]);
    if (!a || !b || !known_lt(0, *b)) return {};
    return integer(name == "remainder" ? mod(*a, *b) : floor_div(*a, *b));
  }
  if (operands.size() != 1 || !is_floating(dtype) || !is_constant(operands[0])) return {};
  // These are exact, so they give the same in every library.
  const double value = operands[0]->real;
  if (name == "floor") return constant(dtype, std::floor(value));
  if (name == "ceil") return constant(dtype, std::ceil(value));
  if (name == "trunc") return constant(dtype, std::trunc(value));
  if (name == "abs") return constant(dtype, std::fabs(value));
  return name == "sqrt" ? constant(dtype, std::sqrt(value)) : Expr();
}

/// The value at the symbols' hints, as far as folding can tell.
std::optional<std::int64_t> hint_of_node(Expr value) {
  if (value->reads_memory) return std::nullopt;
  Substitution hints;
  for (const Symbol symbol : value->symbols) hints.emplace_back(symbol, symbol->hint);
  return integer_value(substitute(value, hints));
}

}  // namespace

Expr boolean(bool value) { return wrapped(DType::kBool, value); }

Expr integer(Sym value) {
  if (const auto known = value.constant()) return wrapped(DType::kInt64, *known);
  return intern_node({.op = Op::kIndex, .index = value});
}

Expr constant(DType dtype, double value) {
  if (dtype == DType::kBool) return boolean(value != 0);
  if (!is_integer(dtype)) return intern_node({.dtype = dtype, .real = rounded(dtype, value)});
  if (dtype == DType::kUInt64 && value >= 0x1p63 && value < 0x1p64) {
    return wrapped(dtype, static_cast<std::uint64_t>(value));
  }
  const bool fits = value >= -0x1p63 && value < 0x1p63;
  return wrapped(dtype, fits ? static_cast<std::int64_t>(value) : INT64_MIN);
}

Expr complex_constant(DType dtype, double real, double imaginary) {
  return intern_node(
      {.dtype = dtype, .real = rounded(dtype, real), .imaginary = rounded(dtype, imaginary)});
}

Expr lowest(DType dtype) {
  if (!is_exact(dtype)) return constant(dtype, -std::numeric_limits<double>::infinity());
  if (dtype == DType::kBool || is_unsigned(dtype)) return wrapped(dtype, 0);
  return wrapped(dtype, std::uint64_t{1} << (8 * size_of(dtype) - 1));
}

Expr highest(DType dtype) {
  if (!is_exact(dtype)) return constant(dtype, std::numeric_limits<double>::infinity());
  return wrapped(dtype, ~lowest(dtype)->integer);
}

Expr variable(Symbol symbol) {
  return intern_node({.op = Op::kVariable, .dtype = DType::kFloat64, .index = symbol});
}

Expr load(Buffer* buffer, Sym offset) {
  return intern_node({.op = Op::kLoad, .dtype = buffer->dtype, .index = offset, .buffer = buffer});
}

Expr cast(DType dtype, Expr value) {
  const DType from = value.dtype();
  if (from == dtype) return value;
  if (is_constant(value)) {
    if (is_exact(from) && is_exact(dtype)) return wrapped(dtype, value->integer);
    if (const auto real = real_value(value)) return constant(dtype, *real);
    if (is_complex(dtype)) return complex_constant(dtype, value->real, value->imaginary);
    if (dtype == DType::kBool) return boolean(value->real != 0 || value->imaginary != 0);
    return constant(dtype, value->real);
  }
  if (value->op == Op::kCast) {
    // A conversion that loses nothing need not be passed through.
    const DType source = value->operands[0].dtype();
    const bool same_kind =
        is_floating(source) ? is_floating(from) : is_integer(source) && is_integer(from);
    const bool is_wider = size_of(source) < size_of(from) && !is_unsigned(from);
    if (source == DType::kBool || (same_kind && is_wider)) return cast(dtype, value->operands[0]);
  }
  return make(Op::kCast, dtype, {value});
}

Expr operator+(Expr a, Expr b) {
  check_same_type(a, b);
  if (a.dtype() == DType::kBool) return a | b;
  // Not for floats, where adding zero changes the sign of -0.
  if (is_exact(a.dtype()) && (is_number(a, 0) || is_number(b, 0))) return is_number(a, 0) ? b : a;
  return arithmetic(Op::kAdd, a, b, std::plus{});
}

Expr operator-(Expr a, Expr b) {
  check_same_type(a, b);
  if (a.dtype() == DType::kBool) return a ^ b;
  return b == constant(b.dtype(), 0) ? a : arithmetic(Op::kSubtract, a, b, std::minus{});
}

Expr operator*(Expr a, Expr b) {
  check_same_type(a, b);
  if (a.dtype() == DType::kBool) return a & b;
  const Expr one = constant(a.dtype(), 1);
  if (a == one || b == one) return a == one ? b : a;
  return arithmetic(Op::kMultiply, a, b, std::multiplies{});
}

Expr operator/(Expr a, Expr b) {
  check_same_type(a, b);
  invariant(!is_exact(a.dtype()), "true division needs floating-point operands");
  if (is_number(b, 1)) return a;
  if (real_value(a) && real_value(b)) return constant(a.dtype(), a->real / b->real);
  return make(Op::kDivide, a.dtype(), {a, b});
}

Expr operator-(Expr a) {
  if (is_exact(a.dtype()) && (is_constant(a) || small_index(a))) return 0.0 - a;
  if (real_value(a)) return constant(a.dtype(), -a->real);
  return a->op == Op::kNegate ? a->operands[0] : make(Op::kNegate, a.dtype(), {a});
}

Expr operator&(Expr a, Expr b) { return bitwise(Op::kAnd, a, b, std::bit_and{}); }
Expr operator|(Expr a, Expr b) { return bitwise(Op::kOr, a, b, std::bit_or{}); }
Expr operator^(Expr a, Expr b) { return bitwise(Op::kXor, a, b, std::bit_xor{}); }

Expr operator~(Expr a) {
  invariant(is_exact(a.dtype()), "a bitwise operator needs integers");
  if (is_constant(a))
    return a.dtype() == DType::kBool ? boolean(!a->integer) : wrapped(a.dtype(), ~a->integer);
  if (a->op == Op::kNot) return a->operands[0];
  if ((a->op == Op::kLess || a->op == Op::kLessEqual) && is_exact(a->operands[0].dtype())) {
    const Expr left = a->operands[0], right = a->operands[1];
    return a->op == Op::kLess ? less_equal(right, left) : less(right, left);
  }
  return make(Op::kNot, a.dtype(), {a});
}

Expr less(Expr a, Expr b) {
  check_same_type(a, b);
  if (const auto order = compare_constants(a, b)) return boolean(*order < 0);
  if (const auto left = small_index(a), right = small_index(b); left && right) {
    if (known_lt(*left, *right)) return boolean(true);
    if (known_le(*right, *left)) return boolean(false);
  }
  if (a.dtype() == DType::kBool) return ~a & b;
  if (is_exact(a.dtype()) && (b == lowest(b.dtype()) || a == highest(a.dtype())))
    return boolean(false);
  return make(Op::kLess, DType::kBool, {a, b});
}

Expr less_equal(Expr a, Expr b) {
  check_same_type(a, b);
  if (const auto order = compare_constants(a, b)) return boolean(*order <= 0);
  if (is_exact(a.dtype()) && is_constant(less(b, a))) return ~less(b, a);
  return a.dtype() == DType::kBool ? ~a | b : make(Op::kLessEqual, DType::kBool, {a, b});
}

Expr equal(Expr a, Expr b) {
  check_same_type(a, b);
  if (const auto order = compare_constants(a, b)) return boolean(*order == 0);
  if (is_exact(a.dtype())) {
    if (a == b && !a->can_fault) return boolean(true);
    if (a.dtype() == DType::kBool) return ~(a ^ b);
    if (is_true(less(a, b)) || is_true(less(b, a))) return boolean(false);
    if (is_false(less(a, b)) && is_false(less(b, a))) return boolean(true);
  }
  return make(Op::kEqual, DType::kBool, {a, b});
}

Expr minimum(Expr a, Expr b) { return extreme_of_two(Op::kMinimum, a, b); }
Expr maximum(Expr a, Expr b) { return extreme_of_two(Op::kMaximum, a, b); }

Expr select(Expr condition, Expr if_true, Expr if_false) {
  check_same_type(if_true, if_false);
  invariant(condition.dtype() == DType::kBool, "a condition must be bool");
  if (is_constant(condition)) return is_true(condition) ? if_true : if_false;
  if (if_true == if_false && !condition->can_fault) return if_true;
  if (is_false(if_false)) return condition & if_true;
  if (is_true(if_true)) return condition | if_false;
  if (condition->op == Op::kNot) return select(condition->operands[0], if_false, if_true);
  return make(Op::kSelect, if_true.dtype(), {condition, if_true, if_false});
}

Expr branch(Expr condition, Expr if_true, Expr if_false) {
  const auto is_harmless = [](Expr side) {
    return !side->reads_memory && !side->can_fault && !side->has_reduction;
  };
  if (is_constant(condition) || if_true == if_false ||
      (is_harmless(if_true) && is_harmless(if_false))) {
    return select(condition, if_true, if_false);
  }
  check_same_type(if_true, if_false);
  invariant(condition.dtype() == DType::kBool, "a condition must be bool");
  return make(Op::kBranch, if_true.dtype(), {condition, if_true, if_false});
}

Expr function(std::string name, std::vector<Expr> operands) {
  const DType dtype = operands.at(0).dtype();
  return function(dtype, std::move(name), std::move(operands));
}

Expr function(DType dtype, std::string name, std::vector<Expr> operands) {
  if (const Expr folded = fold_function(dtype, name, operands)) return folded;
  return intern_node({.op = Op::kFunction,
                      .dtype = dtype,
                      .operands = std::move(operands),
                      .text = std::move(name)});
}

Expr checked(Expr valid, Expr value, Expr substitute, std::string cause,
             std::optional<std::string> origin) {
  check_same_type(value, substitute);
  if (is_true(valid)) return value;
  return intern_node({.op = Op::kChecked,
                      .dtype = value.dtype(),
                      .operands = {valid, value, substitute},
                      .text = std::move(cause),
                      .origin = std::move(origin)});
}

Expr reduce(Reduction reduction, std::vector<Symbol> axes, Expr body) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    const Sym extent = *(*axis)->extent;
    if (known_le(extent, 0)) return identity_of(reduction, body.dtype());
    if (extent != 1) continue;
    const Substitution only_value{{*axis, 0}};
    axes.erase(axis);
    return substitute(reduce(reduction, std::move(axes), body), only_value);
  }
  if (axes.empty()) return body;
  if (axes.size() >= 2 && are_contiguous({body}, axes.end()[-2], axes.back())) {
    const Symbol outer = axes.end()[-2], inner = axes.back();
    // Two negative extents mean no iterations, which their product would not.
    if (known_le(0, *outer->extent) || known_le(0, *inner->extent)) {
      axes.pop_back();
      axes.back() = Symbol::axis(*outer->extent * *inner->extent);
      return reduce(reduction, axes, substitute(body, {{outer, 0}, {inner, axes.back()}}));
    }
  }
  return intern_node({.op = Op::kReduce,
                      .dtype = body.dtype(),
                      .operands = {body},
                      .reduction = reduction,
                      .axes = std::move(axes)});
}

Expr identity_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::kMinimum) return highest(dtype);
  if (reduction == Reduction::kMaximum) return lowest(dtype);
  return constant(dtype, reduction == Reduction::kSum ? 0 : 1);
}

Expr combine(Reduction reduction, Expr a, Expr b) {
  if (reduction == Reduction::kMinimum) return minimum(a, b);
  if (reduction == Reduction::kMaximum) return maximum(a, b);
  return reduction == Reduction::kSum ? a + b : a * b;
}

Sym as_index(Expr value, std::optional<Sym> extent) {
  value = cast(DType::kInt64, value);
  if (is_constant(value)) return value->integer;
  if (value->op == Op::kIndex) return value->index;
  struct Definitions : std::map<std::pair<std::int64_t, std::int64_t>, Symbol> {};
  auto& symbols = CompilerContext::state<Definitions>();
  const std::pair key(value->id, extent ? extent->id() : -1);
  if (const auto found = symbols.find(key); found != symbols.end()) return found->second;
  SymbolInfo info{
      .hint = 1, .extent = extent, .definition = value.node(), .dependencies = value->symbols};
  if (extent) {
    const Symbol like = Symbol::axis(*extent);
    info.range = like->range;
    info.hint = like->hint;
  }
  if (!value->symbols.empty()) info.hint = hint_of_node(value).value_or(info.hint);
  return symbols.emplace(key, make_symbol(std::move(info))).first->second;
}

std::optional<std::int64_t> integer_value(Expr value) {
  if (is_constant(value) && is_exact(value.dtype())) return value->integer;
  return std::nullopt;
}

std::optional<double> real_value(Expr value) {
  if (!is_constant(value) || is_complex(value.dtype())) return std::nullopt;
  if (value.dtype() == DType::kUInt64) {
    return static_cast<double>(static_cast<std::uint64_t>(value->integer));
  }
  return is_exact(value.dtype()) ? static_cast<double>(value->integer) : value->real;
}

}  // namespace ingot::compiler
