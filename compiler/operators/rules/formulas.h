// Scalar formulas that several families of rules share. They take complex numbers too, and decline
// where those make no sense.
#pragma once

#include <string>

#include "compiler/ir/expr.h"

namespace ingot::compiler {

/// Whether the type has no fractions: bool and the integers.
inline bool is_whole(DType dtype) { return dtype == DType::kBool || is_integer(dtype); }
/// float64 or complex128.
inline DType double_precision(DType dtype) {
  return is_complex(dtype) ? DType::kComplex128 : DType::kFloat64;
}
inline Expr number_like(Expr like, double value) { return constant(like.dtype(), value); }

/// The function of this name in <ingot/math.h>, or its complex form.
Expr math(const std::string& name, Expr x);
/// A function of <ingot/math/special.h>, which works in float64.
Expr special(const std::string& name, std::vector<Expr> operands);

Expr real_part(Expr x);
Expr imaginary_part(Expr x);
Expr make_complex(Expr real, Expr imaginary);

inline Expr is_nan(Expr x) { return ~equal(x, x); }
Expr is_infinite(Expr x);
inline Expr is_finite(Expr x) { return equal(x - x, number_like(x, 0)); }
inline Expr is_zero(Expr x) { return equal(x, number_like(x, 0)); }
inline Expr is_positive(Expr x) { return less(number_like(x, 0), x); }
inline Expr is_negative(Expr x) { return less(x, number_like(x, 0)); }
inline Expr zero_where(Expr condition, Expr x) { return select(condition, number_like(x, 0), x); }

/// These two are real.
Expr magnitude(Expr x);
Expr squared_magnitude(Expr x);
/// Either bound may be absent. The upper one wins if they cross.
Expr clamp(Expr x, Expr low, Expr high);
inline Expr positive_part(Expr x) { return maximum(x, number_like(x, 0)); }
Expr sign(Expr x);
Expr sinc(Expr x);
Expr general_power(Expr base, Expr exponent);
/// Small constant exponents become products and roots, as they do in eager PyTorch.
Expr power(Expr base, Expr exponent);
Expr log_add_exp(Expr a, Expr b);
Expr log_sigmoid(Expr x);
/// `p`; the call fails unless it is between 0 and 1.
Expr checked_probability(Expr p);
/// x * logarithm, but zero where x is, unless y is NaN.
Expr times_logarithm(Expr x, Expr y, Expr logarithm);

}  // namespace ingot::compiler
