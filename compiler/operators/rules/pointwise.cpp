// Arithmetic, comparisons and logic on the elements at the same place.
#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/operators/rules/elementwise.h"

namespace ingot::compiler {
namespace {

using enum Promotion;

Expr truth(Expr x) { return cast(DType::kBool, x); }

/// A function of a dividend and a divisor, which for integers must not be zero.
Expr division(const char* name, Expr a, Expr b) {
  if (a.dtype() == DType::kBool || is_complex(a.dtype())) decline("it needs real numbers");
  if (is_integer(b.dtype()))
    b = checked(~is_zero(b), b, number_like(b, 1), "integer division by zero");
  return function(name, {a, b});
}

Expr floor_divide(Expr a, Expr b) { return division("floor_divide", a, b); }

Expr trunc_divide(Expr a, Expr b) {
  return is_whole(a.dtype()) ? division("trunc_divide", a, b) : math("trunc", a / b);
}

Results divide(Operator& op) {
  if (op.has("rounding_mode") && op.text("rounding_mode") == "trunc" &&
      compute_type(op.dtype()) != op.dtype()) {
    // The quotient is rounded to a 16-bit type first, which may make it a whole number.
    return elementwise(kCommon, [&](Expr a, Expr b) {
      return math("trunc", cast(a.dtype(), cast(op.dtype(), a / b)));
    })(op);
  }
  const Rule rule =
      !op.has("rounding_mode")
          ? elementwise(kFloating, [](Expr a, Expr b) { return a / b; })
          : elementwise(kCommon, op.text("rounding_mode") == "floor" ? floor_divide : trunc_divide);
  return rule(op);
}

Results float_power(Operator& op) {
  const Tensor exponent = op.tensor("exponent");
  return map_as(op.build, op.dtype(), {op.self(), exponent},
                exponent.is_scalar() ? power : general_power);
}

Expr lerp(Expr start, Expr end, Expr weight) {
  // Starting from the nearer end makes the weights 0 and 1 exact.
  const Expr size = magnitude(weight), is_near_start = less(size, number_like(size, 0.5));
  return select(is_near_start, start, end) +
         select(is_near_start, weight, weight - 1) * (end - start);
}

void add_arithmetic(OperatorTable& table) {
  table.add("add", kPointwise | kMapsScores | kCounts | kNeverRaisesOnReals,
            elementwise(kExact, 2, [](Expr a, Expr b, Expr alpha) { return a + alpha * b; }));
  table.add("sub subtract", kPointwise | kMapsScores | kCounts | kNeverRaisesOnReals,
            elementwise(kExact, 2, [](Expr a, Expr b, Expr alpha) { return a - alpha * b; }));
  table.add("rsub", kPointwise,
            elementwise(kExact, 2, [](Expr a, Expr b, Expr alpha) { return b - alpha * a; }));
  table.add("mul multiply", kPointwise | kMapsScores | kNeverRaisesOnReals,
            elementwise(kCommon, [](Expr a, Expr b) { return a * b; }));
  table.add("div divide true_divide", kPointwise | kNeverRaisesOnReals, divide);
  // make_fx leaves these behind, unused, where a forward derivative is known to be zero.
  table.add("prims::add", elementwise(kCommon, [](Expr a, Expr b) { return a + b; }));
  table.add("prims::sub", elementwise(kCommon, [](Expr a, Expr b) { return a - b; }));
  table.add("prims::mul", elementwise(kCommon, [](Expr a, Expr b) { return a * b; }));
  table.add("prims::div", [](Operator& op) {
    if (is_whole(op.dtype())) decline("it divides only floats");
    return divide(op);
  });
  table.add("floor_divide", kPointwise, elementwise(kCommon, floor_divide));
  table.add("remainder", kPointwise,
            elementwise(kExact, [](Expr a, Expr b) { return division("remainder", a, b); }));
  table.add("fmod", kPointwise,
            elementwise(kExact, [](Expr a, Expr b) { return division("fmod", a, b); }));
  table.add("neg negative", kPointwise | kNeverRaisesOnReals,
            elementwise(kCommon, [](Expr x) { return -x; }));
  table.add("square", kPointwise, elementwise(kCommon, [](Expr x) { return x * x; }));
  table.add("reciprocal", kPointwise, elementwise(kFloating, [](Expr x) { return 1.0 / x; }));
  table.add("rsqrt", kPointwise | kNeverRaisesOnReals,
            elementwise(kFloating, [](Expr x) { return 1.0 / math("sqrt", x); }));
  table.add("pow", kPointwise, elementwise(kCommon, general_power));
  table.add("pow.Tensor_Scalar", kPointwise, elementwise(kCommon, power));
  table.add("float_power", kPointwise, float_power);
  table.add("addcmul", kPointwise, elementwise(kCommon, 3, [](Expr x, Expr a, Expr b, Expr scale) {
              return x + scale * a * b;
            }));
  table.add("addcdiv", kPointwise,
            elementwise(kFloating, 3,
                        [](Expr x, Expr a, Expr b, Expr scale) { return x + scale * a / b; }));
  table.add("lerp", kPointwise, elementwise(kFloating, lerp));
  table.add("deg2rad", kPointwise,
            elementwise(kFloating, [](Expr x) { return x * (std::numbers::pi / 180); }));
  table.add("rad2deg", kPointwise,
            elementwise(kFloating, [](Expr x) { return x * (180 / std::numbers::pi); }));
}

Rule rounding(const char* name) {
  return elementwise(kExact, [=](Expr x) { return is_whole(x.dtype()) ? x : math(name, x); });
}

Results round(Operator& op) {
  const double decimals = op.has("decimals") ? op.real("decimals") : 0;
  const double scale = std::pow(10.0, std::fabs(decimals));
  return elementwise(kExact, [&](Expr x) {
    if (is_whole(x.dtype())) return x;
    return decimals < 0 ? math("round", x / scale) * scale : math("round", x * scale) / scale;
  })(op);
}

Expr copy_sign(Expr x, Expr from) { return function("copysign", {x, from}); }

void add_signs_and_rounding(OperatorTable& table) {
  table.add("abs absolute", kPointwise, elementwise(kCommon, magnitude));
  table.add("sign sgn", kPointwise, elementwise(kCommon, sign));
  table.add("copysign", kPointwise, elementwise(kFloating, copy_sign));
  table.add("signbit", kPointwise, elementwise(kCommon, [](Expr x) {
              return is_negative(is_whole(x.dtype()) ? x : copy_sign(number_like(x, 1), x));
            }));
  table.add("heaviside", kPointwise, elementwise(kCommon, [](Expr x, Expr at_zero) {
              return select(is_zero(x), at_zero, cast(x.dtype(), is_positive(x)));
            }));
  table.add("floor", kPointwise, rounding("floor"));
  table.add("ceil", kPointwise, rounding("ceil"));
  table.add("trunc fix", kPointwise, rounding("trunc"));
  table.add("round special_round", kPointwise, round);
  table.add("frac", kPointwise, elementwise(kExact, [](Expr x) { return x - math("trunc", x); }));
}

Results is_close(Operator& op) {
  const std::vector<Tensor> operands{op.self(), op.tensor("other")};
  return map_as(op.build, result_type(operands), operands, [&](Expr a, Expr b) {
    const Expr is_same = equal(a, b) | (boolean(op.flag("equal_nan")) & is_nan(a) & is_nan(b));
    if (op.real("rtol") == 0 && op.real("atol") == 0) return is_same;
    const DType dtype = is_whole(a.dtype()) ? DType::kFloat32 : a.dtype();
    const Expr error = magnitude(cast(dtype, a) - cast(dtype, b));
    const Expr allowed = magnitude(cast(dtype, b) * op.real("rtol")) + op.real("atol");
    return is_same | (is_finite(error) & less_equal(error, allowed));
  });
}

void add_comparisons(OperatorTable& table) {
  table.add("eq", kPointwise, elementwise(kExact, [](Expr a, Expr b) { return equal(a, b); }));
  table.add("ne not_equal", kPointwise,
            elementwise(kExact, [](Expr a, Expr b) { return ~equal(a, b); }));
  table.add("lt less", kPointwise | kCounts,
            elementwise(kExact, [](Expr a, Expr b) { return less(a, b); }));
  table.add("le less_equal", kPointwise | kCounts,
            elementwise(kExact, [](Expr a, Expr b) { return less_equal(a, b); }));
  table.add("gt greater", kPointwise | kCounts,
            elementwise(kExact, [](Expr a, Expr b) { return less(b, a); }));
  table.add("ge greater_equal", kPointwise | kCounts,
            elementwise(kExact, [](Expr a, Expr b) { return less_equal(b, a); }));
  table.add("isclose", kPointwise, is_close);
  table.add("isnan", kPointwise, elementwise(kCommon, is_nan));
  table.add("isinf", kPointwise, elementwise(kExact, is_infinite));
  table.add("isfinite", kPointwise,
            elementwise(kExact, [](Expr x) { return ~(is_nan(x) | is_infinite(x)); }));
  table.add("isposinf", kPointwise,
            elementwise(kExact, [](Expr x) { return is_infinite(x) & is_positive(x); }));
  table.add("isneginf", kPointwise,
            elementwise(kExact, [](Expr x) { return is_infinite(x) & is_negative(x); }));
  table.add("isreal", kPointwise,
            elementwise(kCommon, [](Expr x) { return is_zero(imaginary_part(x)); }));
}

/// The formula, which works on the bits of integers or bools.
Rule bitwise(const Formula& formula) {
  return [=](Operator& op) {
    if (!is_whole(op.dtype())) decline("it needs integers");
    return elementwise(kCommon, formula)(op);
  };
}

Rule shift(const char* name) {
  return bitwise([=](Expr x, Expr count) { return function(name, {x, count}); });
}

void add_logic(OperatorTable& table) {
  table.add("logical_not", kPointwise, elementwise(kCommon, [](Expr x) { return ~truth(x); }));
  table.add("logical_and", kPointwise | kCounts,
            elementwise(kCommon, [](Expr a, Expr b) { return truth(a) & truth(b); }));
  table.add("logical_or", kPointwise,
            elementwise(kCommon, [](Expr a, Expr b) { return truth(a) | truth(b); }));
  table.add("logical_xor", kPointwise,
            elementwise(kCommon, [](Expr a, Expr b) { return truth(a) ^ truth(b); }));
  table.add("bitwise_not", kPointwise, bitwise([](Expr x) { return ~x; }));
  table.add("bitwise_and __and__", kPointwise | kCounts,
            bitwise([](Expr a, Expr b) { return a & b; }));
  table.add("bitwise_or __or__", kPointwise, bitwise([](Expr a, Expr b) { return a | b; }));
  table.add("bitwise_xor __xor__", kPointwise, bitwise([](Expr a, Expr b) { return a ^ b; }));
  table.add("bitwise_left_shift __lshift__", kPointwise, shift("shift_left"));
  table.add("bitwise_right_shift __rshift__", kPointwise, shift("shift_right"));
}

Tensor choose(Operator& op, DType dtype, const Tensor& condition, const Tensor& if_true,
              const Tensor& if_false) {
  return map_each(op.build, dtype, {condition, convert(if_true, dtype), convert(if_false, dtype)},
                  [](Expr chosen, Expr a, Expr b) { return select(truth(chosen), a, b); });
}

Results where(Operator& op) {
  const Tensor a = op.tensor("self"), b = op.tensor("other");
  return choose(op, common_type(op, kCommon, {a, b}), op.tensor("condition"), a, b);
}

Results masked_fill(Operator& op) {
  return choose(op, op.self().dtype(), op.tensor("mask"), op.tensor("value"), op.self());
}

double largest_finite(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.ffcp15;
  if (dtype == DType::kBFloat16) return 0x1.fep127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

Results nan_to_num(Operator& op) {
  if (is_whole(op.self().dtype())) return op.self();
  const double largest = largest_finite(real_type(op.self().dtype()));
  const auto repair = [&](Expr x) {
    const auto given = [&](const char* name, double otherwise) {
      return op.has(name) ? cast(x.dtype(), op.scalar(name)) : number_like(x, otherwise);
    };
    const Expr bound = select(is_positive(x), given("posinf", largest), given("neginf", -largest));
    return select(is_nan(x), given("nan", 0), select(is_infinite(x), bound, x));
  };
  return elementwise(kExact, [&](Expr x) {
    if (!is_complex(x.dtype())) return repair(x);
    return make_complex(repair(real_part(x)), repair(imaginary_part(x)));
  })(op);
}

void add_choices(OperatorTable& table) {
  table.add("where.self where.Scalar where.ScalarSelf where.ScalarOther",
            kPointwise | kMapsScores | kCounts, where);
  table.add("masked_fill", kPointwise | kMapsScores, masked_fill);
  table.add("nan_to_num", kPointwise, nan_to_num);
  table.add("clamp clip", kPointwise | kMapsScores,
            elementwise(kCommon, [](Expr x, Expr low, Expr high) { return clamp(x, low, high); }));
  table.add("maximum max.other clamp_min", kPointwise | kMapsScores, elementwise(kCommon, maximum));
  table.add("minimum min.other clamp_max", kPointwise | kMapsScores, elementwise(kCommon, minimum));
  table.add("fmax", kPointwise, elementwise(kCommon, [](Expr a, Expr b) {
              return select(is_nan(a) | less(a, b), b, a);
            }));
  table.add("fmin", kPointwise, elementwise(kCommon, [](Expr a, Expr b) {
              return select(is_nan(a) | less(b, a), b, a);
            }));
}

}  // namespace

void add_pointwise_rules(OperatorTable& table) {
  add_arithmetic(table);
  add_signs_and_rounding(table);
  add_comparisons(table);
  add_logic(table);
  add_choices(table);
}

}  // namespace ingot::compiler
