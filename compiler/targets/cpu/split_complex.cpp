// Writes complex64 arithmetic as that of its parts, which have vector forms.
#include "compiler/operators/rules/formulas.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

/// `z`, whose operands have been taken apart already.
Expr in_parts(Expr z) {
  const std::vector<Expr>& x = z->operands;
  if (z->op == Op::kFunction && z->text == "real") return real_part(x[0]);
  if (z->op == Op::kFunction && z->text == "imag") return imaginary_part(x[0]);
  if (z.dtype() != DType::kComplex64) return z;
  const auto each_part = [](const auto& make) {
    return make_complex(make(real_part), make(imaginary_part));
  };
  switch (z->op) {
    case Op::kConstant:
    case Op::kLoad:
    case Op::kCast:
      return each_part([&](auto part) { return part(z); });
    case Op::kAdd:
      return each_part([&](auto part) { return part(x[0]) + part(x[1]); });
    case Op::kSubtract:
      return each_part([&](auto part) { return part(x[0]) - part(x[1]); });
    case Op::kNegate:
      return each_part([&](auto part) { return -part(x[0]); });
    case Op::kMultiply:
      return make_complex(
          real_part(x[0]) * real_part(x[1]) - imaginary_part(x[0]) * imaginary_part(x[1]),
          real_part(x[0]) * imaginary_part(x[1]) + imaginary_part(x[0]) * real_part(x[1]));
    case Op::kSelect:
      return each_part([&](auto part) { return select(x[0], part(x[1]), part(x[2])); });
    case Op::kBranch:
      return each_part([&](auto part) { return branch(x[0], part(x[1]), part(x[2])); });
    case Op::kReduce:
      if (z->reduction != Reduction::kSum) return z;
      return each_part([&](auto part) { return reduce(Reduction::kSum, z->axes, part(x[0])); });
    default:
      return z;
  }
}

/// Whether nothing complex is left of it but loads, so that no part is computed twice.
bool is_apart(Expr value) {
  bool is = true;
  visit(value, [&](Expr node) {
    is &= !is_complex(node.dtype()) || node->op == Op::kLoad || node == value;
  });
  return is;
}

}  // namespace

void split_complex(Loop& loop) {
  for (Store& store : loop.stores) {
    const Expr split =
        transform(store.value, [](Expr /*original*/, Expr rebuilt) { return in_parts(rebuilt); });
    if (is_apart(split)) store.value = split;
  }
}

}  // namespace ingot::compiler
