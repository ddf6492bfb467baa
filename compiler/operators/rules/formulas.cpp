#include "compiler/operators/rules/formulas.h"

#include <numbers>
#include <set>

#include "compiler/lowering/operator.h"

namespace ingot::compiler {
namespace {

/// One part of a complex number. Taking the arithmetic apart leaves loops of real numbers, which
/// can be vectorized.
Expr part_of(Expr z, bool is_imaginary) {
  const DType dtype = real_type(z.dtype());
  if (!is_complex(z.dtype())) return is_imaginary ? constant(dtype, 0) : z;
  const auto part = [&](int operand) { return part_of(z->operands[operand], is_imaginary); };
  if (z->op == Op::kConstant) return constant(dtype, is_imaginary ? z->imaginary : z->real);
  if (z->op == Op::kCast) return cast(dtype, part(0));
  if (z->op == Op::kFunction && z->text == "make_complex") return z->operands[is_imaginary ? 1 : 0];
  const auto is_plain = [](Expr x) { return x->op == Op::kLoad || x->text == "make_complex"; };
  if (z->op == Op::kMultiply && is_plain(z->operands[0]) && is_plain(z->operands[1])) {
    const Expr a = z->operands[0], b = z->operands[1];
    return is_imaginary ? real_part(a) * imaginary_part(b) + imaginary_part(a) * real_part(b)
                        : real_part(a) * real_part(b) - imaginary_part(a) * imaginary_part(b);
  }
  return function(dtype, is_imaginary ? "imag" : "real", {z});
}

}  // namespace

Expr math(const std::string& name, Expr x) {
  if (!is_complex(x.dtype())) return function(name, {x});
  static const std::set<std::string> with_complex_form = {
      "acos", "acosh", "asin",  "asinh", "atan",    "atanh", "cos",  "cosh", "exp", "exp2", "expm1",
      "log",  "log10", "log1p", "log2",  "sigmoid", "sin",   "sinh", "sqrt", "tan", "tanh"};
  if (!with_complex_form.contains(name)) decline("it is not defined for complex numbers");
  return function("complex::" + name, {x});
}

Expr special(const std::string& name, std::vector<Expr> operands) {
  const DType dtype = operands.at(0).dtype();
  if (is_complex(dtype)) decline("it is not defined for complex numbers");
  for (Expr& operand : operands) operand = cast(DType::kFloat64, operand);
  return cast(dtype, function("special::" + name, std::move(operands)));
}

Expr real_part(Expr x) { return part_of(x, false); }
Expr imaginary_part(Expr x) { return part_of(x, true); }

Expr make_complex(Expr real, Expr imaginary) {
  return function(promote(real.dtype(), DType::kComplex64), "make_complex", {real, imaginary});
}

Expr is_infinite(Expr x) {
  if (is_complex(x.dtype())) return is_infinite(real_part(x)) | is_infinite(imaginary_part(x));
  return is_whole(x.dtype()) ? boolean(false) : equal(magnitude(x), highest(x.dtype()));
}

Expr magnitude(Expr x) {
  if (is_complex(x.dtype())) return function("hypot", {real_part(x), imaginary_part(x)});
  return x.dtype() == DType::kBool || is_unsigned(x.dtype()) ? x : function("abs", {x});
}

Expr squared_magnitude(Expr x) {
  if (!is_complex(x.dtype())) return x * x;
  return squared_magnitude(real_part(x)) + squared_magnitude(imaginary_part(x));
}

Expr clamp(Expr x, Expr low, Expr high) {
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

Expr sign(Expr x) {
  if (!is_complex(x.dtype()))
    return cast(x.dtype(), is_positive(x)) - cast(x.dtype(), is_negative(x));
  const Expr size = magnitude(x);
  return zero_where(is_zero(x), make_complex(real_part(x) / size, imaginary_part(x) / size));
}

Expr sinc(Expr x) {
  const Expr angle = x * std::numbers::pi;
  return select(is_zero(x), number_like(x, 1), math("sin", angle) / angle);
}

Expr general_power(Expr base, Expr exponent) {
  return function(is_complex(base.dtype()) ? "complex::pow" : "pow", {base, exponent});
}

Expr power(Expr base, Expr exponent) {
  const bool is_real = exponent->op == Op::kConstant && exponent->imaginary == 0;
  const std::optional<double> known = is_real ? real_value(real_part(exponent)) : std::nullopt;
  if (known == 0) return number_like(base, 1);
  if (known == 1) return base;
  if (known == 2) return base * base;
  if (known == 3) return base * base * base;
  if (known == 4) return (base * base) * (base * base);
  if (!is_whole(base.dtype())) {
    if (known == 0.5) return math("sqrt", base);
    if (known == -0.5 || known == -1 || known == -2)
      return 1.0 / power(base, number_like(base, -*known));
  }
  return general_power(base, exponent);
}

Expr log_add_exp(Expr a, Expr b) {
  const Expr is_ascending = less(real_part(a), real_part(b));
  const Expr larger = select(is_ascending, b, a), smaller = select(is_ascending, a, b);
  // Equal infinities have no difference.
  return select(equal(a, b) & is_infinite(a), a,
                larger + math("log1p", math("exp", smaller - larger)));
}

Expr log_sigmoid(Expr x) {
  return minimum(x, number_like(x, 0)) - math("log1p", math("exp", -magnitude(x)));
}

Expr checked_probability(Expr p) {
  return checked(~is_negative(p) & less_equal(p, number_like(p, 1)), p, p,
                 "a probability is not between 0 and 1");
}

Expr times_logarithm(Expr x, Expr y, Expr logarithm) {
  return zero_where(is_zero(x) & ~is_nan(y), x * logarithm);
}

}  // namespace ingot::compiler
