// Typed scalar expressions: the bodies of loops, and the guards and scalar arguments of graphs.
//
// Expressions are interned like symbolic integers, so equal subexpressions are one node, and the
// functions that build them fold constants and whatever the symbols' ranges decide.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <optional>
#include "compiler/ir/dtype.h"
#include "compiler/ir/error.h"
#include "compiler/ir/shape.h"

namespace ingot::compiler {

struct Buffer;

enum class Op : std::uint8_t {
  kConstant,  ///< `integer` for bool and integer types, else `real` and `imaginary`.
  kIndex,     ///< The int64 value of `index`.
  kVariable,  ///< A float64 that is fixed for a call, or from a Bind step on, named by `index`.
  kLoad,      ///< `buffer[index]`.
  kCast,
  kAdd,  ///< Integer arithmetic wraps around.
  kSubtract,
  kMultiply,
  kDivide,  ///< Floating-point and complex only.
  kNegate,
  kLess,
  kLessEqual,
  kEqual,
  kAnd,  ///< Bitwise, so logical for bool.
  kOr,
  kXor,
  kNot,
  kMinimum,  ///< NaN if either is.
  kMaximum,
  kSelect,  ///< Condition, if true, if false. Both sides may be evaluated.
  kBranch,  ///< As kSelect, but only the chosen side is evaluated: the other may be out of bounds.
  kFunction,  ///< `ingot::math::NAME(operands...)` of the support library, with NAME in `text`.
  kChecked,   ///< Valid, value, substitute. If not valid, the call fails with the cause in `text`.
  kReduce,    ///< `reduction` of the operand over `axes`.
};

/// Minimum and maximum propagate NaN; over bool they are "all" and "any".
enum class Reduction : std::uint8_t { kSum, kProduct, kMinimum, kMaximum };

class Expr {
 public:
  /// No expression; the only state that converts to false.
  Expr() = default;
  explicit Expr(const ExprNode* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* operator->() const {
    if (node_ == nullptr) internal_error("an operand is missing");
    return node_;
  }
  const ExprNode* node() const { return node_; }
  DType dtype() const;
  /// Identity of form. `equal` builds a comparison.
  bool operator==(const Expr&) const = default;

 private:
  const ExprNode* node_ = nullptr;
};

struct ExprNode {
  Op op = Op::kConstant;
  DType dtype = DType::kInt64;
  std::vector<Expr> operands;
  std::int64_t integer = 0;
  double real = 0, imaginary = 0;
  Sym index;
  Buffer* buffer = nullptr;
  std::string text;
  /// For a check: where in the user's program it fails, once lowering has said.
  std::optional<std::string> origin;
  Reduction reduction = Reduction::kSum;
  std::vector<Symbol> axes;

  // Derived from the above.
  std::int64_t id = 0;
  SymbolSet symbols;  ///< The free ones, looking through definitions.
  bool reads_memory = false;
  bool can_fault = false;
  bool has_reduction = false;
};

inline DType Expr::dtype() const { return (*this)->dtype; }

// Leaves. Python's scalars are bool, int64, float64 and complex128.
Expr boolean(bool value);
/// An int64: a constant if `value` is one.
Expr integer(Sym value);
/// `value` converted to `dtype`.
Expr constant(DType dtype, double value);
Expr complex_constant(DType dtype, double real, double imaginary);
/// The least and greatest values of a real type: the infinities, for floats.
Expr lowest(DType dtype);
Expr highest(DType dtype);
Expr variable(Symbol symbol);
Expr load(Buffer* buffer, Sym offset);

// Both operands must have the same type. A `double` operand takes the type of the other.
Expr cast(DType dtype, Expr value);
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr operator^(Expr a, Expr b);
Expr operator~(Expr a);
Expr less(Expr a, Expr b);
Expr less_equal(Expr a, Expr b);
Expr equal(Expr a, Expr b);
Expr minimum(Expr a, Expr b);
Expr maximum(Expr a, Expr b);
inline Expr operator+(Expr a, double b) { return a + constant(a.dtype(), b); }
inline Expr operator-(Expr a, double b) { return a - constant(a.dtype(), b); }
inline Expr operator*(Expr a, double b) { return a * constant(a.dtype(), b); }
inline Expr operator/(Expr a, double b) { return a / constant(a.dtype(), b); }
inline Expr operator+(double a, Expr b) { return constant(b.dtype(), a) + b; }
inline Expr operator-(double a, Expr b) { return constant(b.dtype(), a) - b; }
inline Expr operator*(double a, Expr b) { return constant(b.dtype(), a) * b; }
inline Expr operator/(double a, Expr b) { return constant(b.dtype(), a) / b; }
inline Expr less(Sym a, Sym b) { return less(integer(a), integer(b)); }
inline Expr less_equal(Sym a, Sym b) { return less_equal(integer(a), integer(b)); }
inline Expr equal(Sym a, Sym b) { return equal(integer(a), integer(b)); }
/// 0 <= position < size.
inline Expr is_inside(Expr position, Sym size) {
  const DType dtype = position.dtype();
  return less_equal(constant(dtype, 0), position) & less(position, cast(dtype, integer(size)));
}
inline Expr is_inside(Sym position, Sym size) { return is_inside(integer(position), size); }

Expr select(Expr condition, Expr if_true, Expr if_false);
Expr branch(Expr condition, Expr if_true, Expr if_false);
/// The result has the type of the first operand, unless `dtype` is given.
Expr function(std::string name, std::vector<Expr> operands);
Expr function(DType dtype, std::string name, std::vector<Expr> operands);
Expr checked(Expr valid, Expr value, Expr substitute, std::string cause,
             std::optional<std::string> origin = std::nullopt);
/// `axes` are outermost first. An extent may depend on the loops around it.
Expr reduce(Reduction reduction, std::vector<Symbol> axes, Expr body);
Expr identity_of(Reduction reduction, DType dtype);
Expr combine(Reduction reduction, Expr a, Expr b);

/// An integer expression as a symbolic integer, so that it can be a size or index a buffer. Giving
/// `extent` promises that the value is in [0, extent).
Sym as_index(Expr value, std::optional<Sym> extent = std::nullopt);

/// The value of a bool or integer constant, and of any real constant.
std::optional<std::int64_t> integer_value(Expr value);
std::optional<double> real_value(Expr value);
inline bool is_true(Expr value) { return value == boolean(true); }
inline bool is_false(Expr value) { return value == boolean(false); }

/// A node like `like` over other operands, folded again.
Expr with_operands(Expr like, std::vector<Expr> operands);

/// Replaces all the given symbols at once, inside definitions too.
using Substitution = std::vector<std::pair<Symbol, Sym>>;
Expr substitute(Expr value, const Substitution& substitution);
Sym substitute(Sym value, const Substitution& substitution);

/// What to put in place of each load, or of each check. The innermost are replaced first.
struct Replacement {
  Op op;  ///< kLoad or kChecked.
  std::function<Expr(Expr)> apply;
};
Expr replace(Expr value, const Replacement& replacement);
Sym replace(Sym value, const Replacement& replacement);
/// Applies `rewrite` once to each distinct node, after its operands. It does not look into indices.
Expr transform(Expr value, const std::function<Expr(Expr original, Expr rebuilt)>& rewrite);
/// Gives `origin` to the checks that have none.
Replacement blaming(const std::string& origin);

/// The definitions of the symbols that occur in `value`, without looking into them.
std::vector<Expr> definitions_in(Sym value);
/// The operands of `value`, then the definitions in its index and in its axes' extents.
std::vector<Expr> children_of(Expr value);
/// Calls `visitor` once for each distinct node, children first.
void visit(Expr value, const std::function<void(Expr)>& visitor);
std::vector<Expr> loads_in(Expr value);

/// Whether every index in `values` moves as far with one step of `outer` as with all of `inner`, so
/// that the two can be one loop.
bool are_contiguous(const std::vector<Expr>& values, Symbol outer, Symbol inner);
/// For `<` or `<=` between symbolic integers, a value that is positive just where it holds.
std::optional<Sym> margin_of(Expr comparison);

/// The sign that Python and C++ both write between its operands, or nothing.
std::string_view infix_of(Op op);
std::string to_string(Expr value);

}  // namespace ingot::compiler

template <>
struct std::hash<ingot::compiler::Expr> {
  std::size_t operator()(ingot::compiler::Expr value) const noexcept {
    return reinterpret_cast<std::size_t>(value.node());
  }
};
