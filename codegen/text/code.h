// A C++ expression that knows how tightly it binds, so that it gets no needless parentheses.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/expr.h"

namespace ingot::compiler {

enum class Binding : std::uint8_t {
  kConditional,
  kLogical,
  kComparison,
  kSum,
  kProduct,
  kPrefix,
  kPrimary
};

struct Code {
  std::string text;
  Binding binding = Binding::kPrimary;

  /// The text, in parentheses if it binds less tightly than `least`.
  std::string within(Binding least) const { return binding < least ? "(" + text + ")" : text; }
};

/// For + - * / % < <= == != & | ^ && ||.
Code infix(const Code& left, std::string_view sign, const Code& right);
Code prefix(std::string_view sign, const Code& operand);
Code call(std::string_view function, const std::vector<Code>& arguments);
Code conditional(const Code& condition, const Code& if_true, const Code& if_false);

Code index_code(Sym value, const std::function<Code(Symbol)>& symbol_code);
/// A constant, or a scalar operation applied to the code of its operands. A branch becomes `?:`.
Code operation_code(Expr value, const std::vector<Code>& operands);
/// The header that `operation_code` relies on for a kFunction.
std::string header_of(Expr function);

/// Whether the type is a float of 16 bits, which C++ has no arithmetic for.
inline bool is_half(DType dtype) { return compute_type(dtype) != dtype; }

inline bool fits_32_bits(Range range) { return range.min >= INT32_MIN && range.max <= INT32_MAX; }

/// Whether computing `value` might overflow where its symbols, each a size or a position in a
/// tensor, have 32 bits.
bool may_overflow_32_bits(Sym value);

}  // namespace ingot::compiler
