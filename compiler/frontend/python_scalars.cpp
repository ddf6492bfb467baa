#include "compiler/frontend/python_scalars.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <string>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

bool is_real(Expr value) { return is_floating(value.dtype()); }
Expr to_real(Expr value) { return cast(DType::kFloat64, value); }

/// Converts both operands to the wider of their types.
template <class Combine>
Expr promoted(Expr a, Expr b, Combine combine) {
  if (is_real(a) || is_real(b)) return combine(to_real(a), to_real(b));
  return a.dtype() == b.dtype() ? combine(a, b) : combine(integer(to_int(a)), integer(to_int(b)));
}

using Unary = std::function<Expr(Expr)>;
using Binary = std::function<Expr(Expr, Expr)>;

Binary arithmetic(Sym (*on_integers)(Sym, Sym), Expr (*on_reals)(Expr, Expr)) {
  return [=](Expr a, Expr b) {
    if (is_real(a) || is_real(b)) return on_reals(to_real(a), to_real(b));
    return integer(on_integers(to_int(a), to_int(b)));
  };
}

Binary bitwise(Expr (*combine)(Expr, Expr)) {
  return [=](Expr a, Expr b) {
    if (is_real(a) || is_real(b)) refuse("a bitwise operator is applied to a float");
    const Expr result = promoted(a, b, combine);
    return result.dtype() == DType::kBool ? result : integer(to_int(result));
  };
}

Expr is_less(Expr a, Expr b) {
  return promoted(a, b, [](Expr x, Expr y) { return less(x, y); });
}
Expr is_equal(Expr a, Expr b) {
  return promoted(a, b, [](Expr x, Expr y) { return equal(x, y); });
}
Expr is_less_equal(Expr a, Expr b) {
  return promoted(a, b, [](Expr x, Expr y) { return less_equal(x, y); });
}

Sym valid_divisor(Sym divisor) {
  // The least int64 has no negation.
  if (divisor == 0 || divisor == -Range::kInfinity - 1)
    refuse("a size is divided by {}", to_string(divisor));
  return divisor;
}

Expr real_floor_divide(Expr a, Expr b) { return function("floor_divide", {a, b}); }
Expr real_remainder(Expr a, Expr b) { return function("remainder", {a, b}); }

Expr within_limit(Expr value) {
  if (value->index.complexity() > kMaxSizeComplexity) {
    refuse("the formula of a size passes the limit of {} parts", kMaxSizeComplexity);
  }
  return value;
}

Expr power(Expr base, Expr exponent) {
  const Expr real = function("pow", {to_real(base), to_real(exponent)});
  const auto count = integer_value(exponent);
  if (is_real(base) || is_real(exponent) || count.value_or(0) < 0) return real;
  if (!count || *count > 62) return integer(to_int(function("round", {real})));
  Expr product = integer(1);
  for (std::int64_t i = 0; i < *count; ++i) {
    product = within_limit(integer(to_int(product) * to_int(base)));
  }
  return product;
}

Sym power_of_two(Expr exponent) { return to_int(power(integer(2), exponent)); }

Expr choose(Expr condition, Expr a, Expr b) {
  // This is how a bool becomes an int, and the result should keep its range.
  if (a == integer(1) && b == integer(0)) return integer(to_int(to_bool(condition)));
  const Expr chosen =
      promoted(a, b, [&](Expr x, Expr y) { return select(to_bool(condition), x, y); });
  return is_integer(chosen.dtype()) ? integer(to_int(chosen)) : chosen;
}

Unary rounding(const char* name) {
  return [=](Expr a) { return integer(to_int(is_real(a) ? function(name, {a}) : a)); };
}

const std::map<std::string_view, Unary>& unary_functions() {
  static const std::map<std::string_view, Unary> kFunctions = {
      {"pos", [](Expr a) { return a; }},
      {"neg", [](Expr a) { return is_real(a) ? -a : integer(-to_int(a)); }},
      {"abs", [](Expr a) { return call_python("max", {a, call_python("neg", {a})}); }},
      {"not_", [](Expr a) { return ~to_bool(a); }},
      {"bool", to_bool},
      {"float", to_real},
      {"int", [](Expr a) { return integer(to_int(a)); }},
      {"floor", rounding("floor")},
      {"ceil", rounding("ceil")},
      {"round", rounding("round")},
      {"TruncToFloat", [](Expr a) { return function("trunc", {to_real(a)}); }},
  };
  return kFunctions;
}

/// Given more than two operands, these are applied from the left.
const std::map<std::string_view, Binary>& binary_functions() {
  static const std::map<std::string_view, Binary> kFunctions = {
      {"add", arithmetic(operator+, operator+)},
      {"sub", arithmetic(operator-, operator-)},
      {"mul", arithmetic(operator*, operator*)},
      {"min", arithmetic(min, minimum)},
      {"max", arithmetic(max, maximum)},
      {"floordiv",
       arithmetic([](Sym a, Sym b) { return floor_div(a, valid_divisor(b)); }, real_floor_divide)},
      {"mod", arithmetic([](Sym a, Sym b) { return mod(a, valid_divisor(b)); }, real_remainder)},
      {"CeilDiv",
       [](Expr a, Expr b) { return integer(ceil_div(to_int(a), valid_divisor(to_int(b)))); }},
      {"truediv", [](Expr a, Expr b) { return to_real(a) / to_real(b); }},
      {"pow", power},
      {"FloatPow", [](Expr a, Expr b) { return power(to_real(a), b); }},
      {"lshift", [](Expr a, Expr b) { return integer(to_int(a) * power_of_two(b)); }},
      {"rshift",
       [](Expr a, Expr b) {
         return integer(floor_div(to_int(a), valid_divisor(power_of_two(b))));
       }},
      {"and_", bitwise(operator&)},
      {"or_", bitwise(operator|)},
      {"xor", bitwise(operator^)},
      {"And", [](Expr a, Expr b) { return to_bool(a) & to_bool(b); }},
      {"Or", [](Expr a, Expr b) { return to_bool(a) | to_bool(b); }},
      {"eq", is_equal},
      {"ne", [](Expr a, Expr b) { return ~is_equal(a, b); }},
      {"lt", is_less},
      {"le", is_less_equal},
      {"gt", [](Expr a, Expr b) { return is_less(b, a); }},
      {"ge", [](Expr a, Expr b) { return is_less_equal(b, a); }},
  };
  return kFunctions;
}

/// The name that Python has for one of sympy's or torch's functions.
std::string_view plain_name(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kNames = {
      {"Abs", "abs"},
      {"Add", "add"},

      {"CeilToInt", "ceil"},
      {"CleanDiv", "floordiv"},
      {"Equality", "eq"},
      {"FloatTrueDiv", "truediv"},
      {"FloorDiv", "floordiv"},
      {"FloorToInt", "floor"},
      {"GreaterThan", "ge"},
      {"Identity", "pos"},
      {"IntTrueDiv", "truediv"},
      {"Integer", "int"},
      {"LShift", "lshift"},
      {"LessThan", "le"},
      {"Max", "max"},
      {"Min", "min"},
      {"Mod", "mod"},
      {"Mul", "mul"},
      {"Not", "not_"},

      {"Pow", "pow"},
      {"PowByNatural", "pow"},
      {"PythonMod", "mod"},
      {"RShift", "rshift"},
      {"Rational", "truediv"},
      {"RoundToInt", "round"},
      {"StrictGreaterThan", "gt"},
      {"StrictLessThan", "lt"},
      {"ToFloat", "float"},
      {"TruncToInt", "int"},
      {"Unequality", "ne"},
      {"Where", "ite"},
      {"and", "and_"},
      {"cast_symbool_to_symint_guardless", "int"},
      {"ceiling", "ceil"},
      {"not", "not_"},
      {"or", "or_"},
      {"trunc", "int"},
  };
  for (const std::string_view prefix : {"OpaqueUnaryFn_", "BitwiseFn_bitwise_", "_sym_", "sym_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return kNames.contains(name) ? kNames.at(name) : name;
}

bool is_real_function(std::string_view name) {
  static const std::set<std::string_view> kNames = {"acos", "asin", "asinh", "atan", "cos",
                                                    "cosh", "exp",  "log",   "log2", "sin",
                                                    "sinh", "sqrt", "tan",   "tanh"};
  return kNames.contains(name);
}

Expr number_of(const std::string& text) {
  const auto parses_as = [&text](auto& value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (std::int64_t whole = 0; parses_as(whole)) return integer(whole);
  if (double real = 0; parses_as(real)) return constant(DType::kFloat64, real);
  refuse("{} is not a number", text);
}

Expr constant_named(const std::string& name) {
  if (name == "true" || name == "True") return boolean(true);
  if (name == "false" || name == "False") return boolean(false);
  if (name == "oo" || name == "inf") return constant(DType::kFloat64, INFINITY);
  if (name == "nan") return constant(DType::kFloat64, NAN);
  if (name == "int_oo") return integer(Range::kInfinity);
  refuse("a size depends on {}, which is not defined", name);
}

using Leaf = std::function<Expr(const Syntax&)>;

/// Piecewise(ExprCondPair(value, condition), ...), whose last condition is true.
Expr evaluate_piecewise(const Syntax& call, const Leaf& leaf) {
  Expr result;
  for (std::size_t i = call.operands.size(); i-- > 1;) {
    const std::vector<Syntax>& pair = call.operands[i].operands;
    require_well_formed(pair.size() == 3, "a Piecewise is not made of pairs");
    const Expr value = evaluate(pair[1], leaf);
    result = result ? choose(evaluate(pair[2], leaf), value, result) : value;
  }
  return result;
}

}  // namespace

Sym to_int(Expr value) {
  const auto extent = value.dtype() == DType::kBool ? std::optional<Sym>(2) : std::nullopt;
  return as_index(cast(DType::kInt64, value), extent);
}

Expr to_bool(Expr value) {
  return value.dtype() == DType::kBool ? value : ~is_equal(value, integer(0));
}

Expr call_python(std::string_view name, const std::vector<Expr>& operands) {
  const std::string_view plain = plain_name(name);
  const std::size_t count = operands.size();
  if (std::ranges::any_of(operands, [](Expr operand) { return is_complex(operand.dtype()); })) {
    refuse("{} of a complex Python scalar is not supported", name);
  }
  if (count == 1 && unary_functions().contains(plain))
    return unary_functions().at(plain)(operands[0]);
  if (count == 1 && is_real_function(plain))
    return function(std::string(plain), {to_real(operands[0])});
  if (count >= 2 && binary_functions().contains(plain)) {
    const auto apply = [&](Expr a, Expr b) {
      return within_limit(binary_functions().at(plain)(a, b));
    };
    return std::accumulate(operands.begin() + 1, operands.end(), operands[0], apply);
  }
  if (count == 3 && plain == "ite") return choose(operands[0], operands[1], operands[2]);
  if (count == 3 && plain == "ModularIndexing") {
    return call_python("mod", {call_python("floordiv", {operands[0], operands[1]}), operands[2]});
  }
  refuse("{} of {} symbolic scalars is not supported", name, count);
}

Expr evaluate(const Syntax& syntax, const Leaf& leaf) {
  if (const Expr value = leaf(syntax)) return value;
  const bool is_call = syntax.kind == Syntax::Kind::kCall;
  if (syntax.kind == Syntax::Kind::kNumber) return number_of(syntax.text);
  if (!is_call && syntax.kind != Syntax::Kind::kOperator) return constant_named(syntax.text);

  const std::string& name = is_call ? syntax.operands[0].text : syntax.text;
  if (syntax.operands.size() > 1) {
    if (name == "Float") return to_real(number_of(syntax.operands[1].text));
    if (name == "Piecewise") return evaluate_piecewise(syntax, leaf);
  }
  std::vector<Expr> operands;
  for (std::size_t i = is_call ? 1 : 0; i < syntax.operands.size(); ++i) {
    operands.push_back(evaluate(syntax.operands[i], leaf));
  }
  return call_python(name, operands);
}

}  // namespace ingot::compiler
