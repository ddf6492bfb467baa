#include "codegen/text/code.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "codegen/text/scalar_printer.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

Code static_cast_to(DType dtype, const Code& operand) {
  return call(fmt::format("static_cast<{}>", cpp_type(dtype)), {operand});
}

Code number(std::string text) {
  const Binding binding = text[0] == '-' ? Binding::kPrefix : Binding::kPrimary;
  return {std::move(text), binding};
}

Code integer_code(std::int64_t value) {
  return number(value == INT64_MIN ? "INT64_MIN" : std::to_string(value));
}

Code real_code(double value, bool is_double) {
  if (!std::isfinite(value)) {
    const Code single = number(std::isnan(value) ? "ingot::kNan"
                               : value < 0       ? "-ingot::kInfinity"
                                                 : "ingot::kInfinity");
    return is_double ? Code{"double{" + single.text + "}"} : single;
  }
  std::string text = is_double ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return number(is_double ? text : text + "F");
}

Code constant_code(Expr value) {
  const DType dtype = value.dtype();
  const std::string_view type = cpp_type(dtype);
  if (dtype == DType::kBool) return {is_true(value) ? "true" : "false"};
  if (dtype == DType::kUInt64)
    return {fmt::format("{}{{{}U}}", type, static_cast<std::uint64_t>(value->integer))};
  if (is_integer(dtype)) return {fmt::format("{}{{{}}}", type, integer_code(value->integer).text)};
  const bool is_double = real_type(dtype) == DType::kFloat64;
  const Code real = real_code(value->real, is_double);
  if (is_complex(dtype)) return call(type, {real, real_code(value->imaginary, is_double)});
  return is_half(dtype) ? call(type, {real}) : real;
}

Code cast_code(DType to, DType from, const Code& operand) {
  if (from == to) return operand;
  if (is_half(from))
    return cast_code(to, DType::kFloat32, static_cast_to(DType::kFloat32, operand));
  if (is_half(to)) return call(cpp_type(to), {cast_code(DType::kFloat32, from, operand)});
  if (to == DType::kBool)
    return infix(operand, "!=", is_complex(from) ? call(cpp_type(from), {}) : Code{"0"});
  if (is_complex(to))
    return call(cpp_type(to),
                {is_complex(from) ? operand : cast_code(real_type(to), from, operand)});
  if (is_complex(from))
    return cast_code(to, real_type(from), {operand.within(Binding::kPrimary) + ".real"});
  if (is_floating(from) && is_integer(to))
    return call(fmt::format("ingot::to_integer<{}>", cpp_type(to)), {operand});
  return static_cast_to(to, operand);
}

/// An int64 constant needs no type where the other operand gives it one.
Code plain(Expr value, const Code& code) {
  return value.dtype() == DType::kInt64 && integer_value(value) ? integer_code(value->integer)
                                                                : code;
}

Code binary_code(Expr value, const Code& a, const Code& b) {
  const DType dtype = value->operands[0].dtype();
  const auto arithmetic = [&](std::string_view sign, std::string_view name) {
    return is_integer(dtype) ? call(fmt::format("ingot::wrapping_{}", name), {a, b})
                             : infix(a, sign, b);
  };
  const auto compare = [&](std::string_view sign) {
    return infix(plain(value->operands[0], a), sign, plain(value->operands[1], b));
  };
  const auto bitwise = [&](std::string_view sign, std::string_view logical) {
    if (dtype == DType::kBool) return infix(a, logical, b);
    return size_of(dtype) < 4 ? static_cast_to(dtype, infix(a, sign, b)) : infix(a, sign, b);
  };
  switch (value->op) {
    case Op::kAdd:
      return arithmetic("+", "add");
    case Op::kSubtract:
      return arithmetic("-", "subtract");
    case Op::kMultiply:
      return arithmetic("*", "multiply");
    case Op::kDivide:
      return infix(a, "/", b);
    case Op::kLess:
      return compare("<");
    case Op::kLessEqual:
      return compare("<=");
    case Op::kEqual:
      return compare("==");
    case Op::kAnd:
      return bitwise("&", "&&");
    case Op::kOr:
      return bitwise("|", "||");
    case Op::kXor:
      return bitwise("^", "!=");
    case Op::kMinimum:
      return call("ingot::lesser", {a, b});
    case Op::kMaximum:
      return call("ingot::greater", {a, b});
    default:
      internal_error("no scalar code for " + to_string(value));
  }
}

Code atom_code(const Atom& atom, const std::function<Code(Symbol)>& symbol_code) {
  if (atom.symbol) return symbol_code(*atom.symbol);
  const Code left = index_code(atom.left, symbol_code), right = index_code(atom.right, symbol_code);
  if (atom.kind == Atom::Kind::kMin) return call("ingot::min", {left, right});
  if (atom.kind == Atom::Kind::kMax) return call("ingot::max", {left, right});
  const bool is_mod = atom.kind == Atom::Kind::kMod;
  if (known_le(0, atom.left) && atom.right.range().min > 0)
    return infix(left, is_mod ? "%" : "/", right);
  return call(is_mod ? "ingot::floor_mod" : "ingot::floor_div", {left, right});
}

}  // namespace

Code infix(const Code& left, std::string_view sign, const Code& right) {
  const auto join = [&](Binding binding, Binding left_least, Binding right_least) {
    return Code{fmt::format("{} {} {}", left.within(left_least), sign, right.within(right_least)),
                binding};
  };
  if (sign == "+" || sign == "-") return join(Binding::kSum, Binding::kSum, Binding::kProduct);
  if (sign == "*" || sign == "/" || sign == "%")
    return join(Binding::kProduct, Binding::kProduct, Binding::kPrefix);
  // Few readers know how the rest rank, and compilers warn where they are mixed.
  if (sign == "&&" || sign == "||")
    return join(Binding::kLogical, Binding::kComparison, Binding::kComparison);
  if (sign == "&" || sign == "|" || sign == "^")
    return join(Binding::kConditional, Binding::kPrimary, Binding::kPrimary);
  return join(Binding::kComparison, left.text[0] == '!' ? Binding::kPrimary : Binding::kSum,
              Binding::kSum);
}

Code prefix(std::string_view sign, const Code& operand) {
  return {std::string(sign) + operand.within(Binding::kPrimary), Binding::kPrefix};
}

Code call(std::string_view function, const std::vector<Code>& arguments) {
  std::vector<std::string_view> texts;
  for (const Code& argument : arguments) texts.emplace_back(argument.text);
  return {fmt::format("{}({})", function, fmt::join(texts, ", "))};
}

Code conditional(const Code& condition, const Code& if_true, const Code& if_false) {
  return {fmt::format("{} ? {} : {}", condition.within(Binding::kLogical),
                      if_true.within(Binding::kLogical), if_false.within(Binding::kLogical)),
          Binding::kConditional};
}

Code index_code(Sym value, const std::function<Code(Symbol)>& symbol_code) {
  if (value.constant()) return integer_code(*value.constant());
  // As a person writes an offset: large strides first, what is subtracted after, the constant last.
  std::vector<Term> terms = value.terms();
  std::ranges::stable_sort(terms, std::greater{}, [](const Term& term) {
    return std::tuple(term.coefficient > 0, term.factors.size(), term.coefficient);
  });
  std::optional<Code> sum;
  for (const Term& term : terms) {
    const bool subtracts = sum && term.coefficient < 0 && term.coefficient != INT64_MIN;
    const std::int64_t scale = subtracts ? -term.coefficient : term.coefficient;
    std::optional<Code> product;
    for (auto atom = term.factors.rbegin(); atom != term.factors.rend(); ++atom) {
      const Code factor = atom_code(**atom, symbol_code);
      product = product ? infix(*product, "*", factor) : factor;
    }
    if (!product) {
      product = integer_code(scale);
    } else if (scale != 1) {
      product = scale == -1 ? prefix("-", *product) : infix(*product, "*", integer_code(scale));
    }
    sum = sum ? infix(*sum, subtracts ? "-" : "+", *product) : *product;
  }
  return *sum;
}

bool may_overflow_32_bits(Sym value) {
  const auto is_risky = [](const Atom* atom) {
    return !atom->symbol && (may_overflow_32_bits(atom->left) || may_overflow_32_bits(atom->right));
  };
  return std::ranges::any_of(value.terms(), [&](const Term& term) {
    if (std::ranges::any_of(term.factors, is_risky)) return true;
    if (term.factors.size() == 1 && (term.coefficient == 1 || term.coefficient == -1)) return false;
    constexpr std::int64_t kLargestTerm = 1 << 28;
    const Range range = Sym(std::vector{term}).range();
    return range.min < -kLargestTerm || range.max > kLargestTerm;
  });
}

Code operation_code(Expr value, const std::vector<Code>& operands) {
  const DType dtype = value.dtype();
  switch (value->op) {
    case Op::kConstant:
      return constant_code(value);
    case Op::kCast:
      return cast_code(dtype, value->operands[0].dtype(), operands[0]);
    case Op::kNegate:
      if (!is_integer(dtype)) return prefix("-", operands[0]);
      return call("ingot::wrapping_subtract", {constant_code(constant(dtype, 0)), operands[0]});
    case Op::kNot:
      return dtype == DType::kBool ? prefix("!", operands[0])
                                   : static_cast_to(dtype, prefix("~", operands[0]));
    case Op::kSelect:
    case Op::kBranch:
      return conditional(operands[0], operands[1], operands[2]);
    case Op::kFunction:
      return call("ingot::math::" + value->text, operands);
    default:
      return binary_code(value, operands.at(0), operands.at(1));
  }
}

std::string header_of(Expr function) {
  const std::size_t separator = function->text.find("::");
  return separator == std::string::npos
             ? "ingot/math.h"
             : "ingot/math/" + function->text.substr(0, separator) + ".h";
}

}  // namespace ingot::compiler
