// Elementary and special functions.
#include <cmath>
#include <numbers>
#include <string>

#include "compiler/operators/rules/elementwise.h"

namespace ingot::compiler {
namespace {

using enum Promotion;

/// The operator `name`, and any other names of it, as the function of that name.
void add_elementary(OperatorTable& table, const std::string& name, const std::string& aliases = "",
                    Traits traits = 0) {
  table.add(name + " " + aliases, kPointwise | traits,
            elementwise(kFloating, [=](Expr x) { return math(name, x); }));
}

Rule real_binary(const char* name) {
  return elementwise(kFloating, [=](Expr a, Expr b) { return function(name, {a, b}); });
}

Rule special_unary(const std::string& name) {
  return elementwise(kFloating, [=](Expr x) { return special(name, {x}); });
}

Rule special_binary(const std::string& name) {
  return elementwise(kFloating, [=](Expr a, Expr b) { return special(name, {a, b}); });
}

Expr logit(Expr x, Expr epsilon) {
  if (epsilon) {
    const Expr high = 1.0 - epsilon;
    const Expr clamped = select(less(x, epsilon), epsilon, select(less(high, x), high, x));
    x = select(is_negative(epsilon), x, clamped);
  }
  return math("log", x / (1.0 - x));
}

Expr entropy(Expr x) {
  return select(is_negative(x), lowest(x.dtype()), zero_where(is_zero(x), -x * math("log", x)));
}

Expr log2_add_exp2(Expr a, Expr b) {
  const Expr excess = math("log1p", math("exp2", -magnitude(a - b))) * std::numbers::log2e;
  return select(equal(a, b) & is_infinite(a), a, maximum(a, b) + excess);
}

Results next_after(Operator& op) {
  if (op.dtype() != compute_type(op.dtype())) decline("16-bit floats are not supported");
  return real_binary("nextafter")(op);
}

Results ldexp(Operator& op) {
  const Tensor exponent = op.tensor("other");
  const DType dtype = common_type(op, kFloating, {op.self(), exponent});
  // In float32, the power could overflow where the product does not.
  return map_as(op.build, double_precision(dtype), {op.self(), exponent},
                [](Expr x, Expr doublings) {
                  return select(is_zero(x) & is_finite(doublings), x, x * math("exp2", doublings));
                });
}

Results frexp(Operator& op) {
  return {special_unary("mantissa")(op).tensors[0], special_unary("exponent")(op).tensors[0]};
}

Results polygamma(Operator& op) {
  const Tensor input = op.tensor("self");
  return map_as(op.build, common_type(op, kFloating, {input}), {input},
                [&](Expr x) { return special("polygamma", {x, op.scalar("n")}); });
}

Results multivariate_log_gamma(Operator& op) {
  const std::int64_t order = op.integer("p");
  return elementwise(kFloating, [&](Expr x) {
    const Expr terms = sum_over({order}, [&](const Indices& k) {
      return special("lgamma", {x - cast(x.dtype(), integer(k[0])) * 0.5});
    });
    return terms + static_cast<double>(order * (order - 1)) * std::log(std::numbers::pi) / 4;
  })(op);
}

void add_elementary_functions(OperatorTable& table) {
  add_elementary(table, "exp", "", kNeverRaisesOnReals);
  for (const char* name : {"log", "log2", "log10", "sqrt"}) add_elementary(table, name);
  for (const std::string name : {"sin", "cos", "tan", "sinh", "cosh", "tanh"}) {
    add_elementary(table, name, "", name == "tanh" ? kMapsScores : 0);
    add_elementary(table, "a" + name, "arc" + name);
  }
  for (const std::string name : {"erf", "erfc", "exp2", "expm1", "log1p"}) {
    add_elementary(table, name, "special_" + name);
  }
  add_elementary(table, "sigmoid", "special_expit");
  table.add("atan2 arctan2", kPointwise, real_binary("atan2"));
  table.add("hypot", kPointwise, real_binary("hypot"));
  table.add("nextafter", kPointwise, next_after);
  table.add("ldexp", kPointwise, ldexp);
  table.add("frexp", frexp);
  table.add("logit special_logit", kPointwise, elementwise(kFloating, 1, logit));
  table.add("sinc special_sinc", kPointwise, elementwise(kFloating, sinc));
  table.add("special_entr", kPointwise, elementwise(kFloating, entropy));
  table.add("logaddexp", kPointwise, elementwise(kFloating, log_add_exp));
  table.add("logaddexp2", kPointwise, elementwise(kFloating, log2_add_exp2));
  table.add("xlogy special_xlogy", kPointwise, elementwise(kFloating, [](Expr x, Expr y) {
              return times_logarithm(x, y, math("log", y));
            }));
  table.add("special_xlog1py", kPointwise, elementwise(kFloating, [](Expr x, Expr y) {
              return times_logarithm(x, y, math("log1p", y));
            }));
  for (const std::string name : {"gcd", "lcm"}) {
    table.add(name, kPointwise, elementwise(kCommon, [=](Expr a, Expr b) {
                return function("special::" + name, {a, b});
              }));
  }
}

void add_special_functions(OperatorTable& table) {
  table.add("lgamma special_gammaln", kPointwise, special_unary("lgamma"));
  table.add("digamma special_digamma special_psi", kPointwise, special_unary("digamma"));
  table.add("polygamma special_polygamma", kPointwise, polygamma);
  table.add("mvlgamma special_multigammaln", kPointwise, multivariate_log_gamma);
  table.add("igamma special_gammainc", kPointwise, special_binary("lower_gamma"));
  table.add("igammac special_gammaincc", kPointwise, special_binary("upper_gamma"));
  table.add("special_zeta", kPointwise, special_binary("zeta"));
  table.add("erfinv special_erfinv", kPointwise, special_unary("erfinv"));
  table.add("special_ndtr", kPointwise, elementwise(kFloating, [](Expr x) {
              return (math("erf", x * (std::numbers::sqrt2 / 2)) + 1) * 0.5;
            }));
  table.add("i0 special_i0 special_modified_bessel_i0", kPointwise, special_unary("i0"));
  table.add("special_i1 special_modified_bessel_i1", kPointwise, special_unary("i1"));
  for (const std::string name :
       {"airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "erfcx", "i0e", "i1e",
        "log_ndtr", "modified_bessel_k0", "modified_bessel_k1", "ndtri",
        "scaled_modified_bessel_k0", "scaled_modified_bessel_k1", "spherical_bessel_j0"}) {
    table.add("special_" + name, kPointwise, special_unary(name));
  }
}

void add_polynomials(OperatorTable& table) {
  for (const std::string name : {"hermite_polynomial_h", "hermite_polynomial_he",
                                 "laguerre_polynomial_l", "legendre_polynomial_p"}) {
    table.add("special_" + name, kPointwise, special_binary(name));
  }
  for (const char* kind : {"t", "u", "v", "w"}) {
    const std::string name = std::string("chebyshev_polynomial_") + kind;
    table.add("special_" + name, kPointwise, special_binary(name));
    table.add("special_shifted_" + name, kPointwise,
              elementwise(kFloating,
                          [=](Expr x, Expr degree) { return special(name, {x + x - 1, degree}); }));
  }
}

}  // namespace

void add_function_rules(OperatorTable& table) {
  add_elementary_functions(table);
  add_special_functions(table);
  add_polynomials(table);
}

}  // namespace ingot::compiler
