#include "compiler/operators/rules/elementwise.h"

#include <algorithm>

namespace ingot::compiler {

DType common_type(const Operator& op, Promotion promotion, const std::vector<Tensor>& operands) {
  const DType common = result_type(operands);
  const bool has_fractions = std::ranges::any_of(operands, [](const Tensor& operand) {
    return operand && !operand.is_scalar() && !is_whole(operand.dtype());
  });
  const bool is_default = !has_fractions && (is_whole(common) ? promotion == Promotion::kFloating
                                                              : is_floating(common));
  if (!is_default) return common;
  // Only the result shows what the default float was at export.
  return op.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

Tensor map_as(Builder& build, DType dtype, std::vector<Tensor> operands, const Formula& formula) {
  const Shape shape = build.broadcast_shape(operands);
  std::vector<Expr> elements;
  for (Tensor& operand : operands) {
    // Single numbers keep their precision, as eager's do when they scale a 16-bit float.
    if (operand) operand = convert(operand, operand.rank() == 0 ? compute_type(dtype) : dtype);
    elements.push_back(operand ? build.broadcast(operand, shape).body() : Expr());
  }
  const Expr result = formula(elements);
  return {result.dtype() == compute_type(dtype) ? dtype : result.dtype(), shape,
          [&](const Indices&) { return result; }};
}

Rule elementwise(Promotion promotion, int promoted, const Formula& formula) {
  return [=](Operator& op) {
    std::vector<Tensor> operands(formula.arity());
    for (std::size_t k = 0; k < std::min(operands.size(), op.node.arguments.size()); ++k) {
      operands[k] = op.optional_tensor(op.node.arguments[k].name);
    }
    const DType dtype = common_type(op, promotion, {operands.begin(), operands.begin() + promoted});
    for (Tensor& operand : operands) {
      if (operand && promotion == Promotion::kExact) operand = rounded(operand, dtype);
    }
    return map_as(op.build, dtype, operands, formula);
  };
}

}  // namespace ingot::compiler
