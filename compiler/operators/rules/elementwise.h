// Makes a rule from a scalar formula, by PyTorch's type promotion and broadcasting.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {

/// Any function of a few expressions.
class Formula {
 public:
  template <typename Function>
  Formula(Function function)  // NOLINT(google-explicit-constructor)
      : Formula(std::function(std::move(function)), 0) {}

  std::size_t arity() const { return arity_; }
  Expr operator()(const std::vector<Expr>& operands) const { return apply_(operands); }

 private:
  template <typename... Operands>
  Formula(const std::function<Expr(Operands...)>& function, int /*tag*/)
      : arity_(sizeof...(Operands)), apply_([function](const std::vector<Expr>& operands) {
          return [&]<std::size_t... kPositions>(std::index_sequence<kPositions...>) {
            return function(operands.at(kPositions)...);
          }(std::index_sequence_for<Operands...>());
        }) {}

  std::size_t arity_;
  std::function<Expr(const std::vector<Expr>&)> apply_;
};

/// How the type that a formula works in follows from torch.result_type of its operands.
enum class Promotion : std::uint8_t {
  kCommon,    ///< It is that type.
  kFloating,  ///< As kCommon, but bool and the integers give way to the default float.
  kExact,     ///< As kCommon, and operands are rounded to it even if it is a 16-bit float.
};

DType common_type(const Operator& op, Promotion promotion, const std::vector<Tensor>& operands);

/// The formula of the broadcast operands, each converted to `dtype`; an absent one stays absent.
/// The result has that type too, unless the formula gives another.
Tensor map_as(Builder& build, DType dtype, std::vector<Tensor> operands, const Formula& formula);

/// Passes the node's arguments to the formula in schema order, absent if they are None or missing.
/// The first `promoted` of them decide the type, and the others are converted to it.
Rule elementwise(Promotion promotion, int promoted, const Formula& formula);
/// All arguments decide the type.
inline Rule elementwise(Promotion promotion, const Formula& formula) {
  return elementwise(promotion, static_cast<int>(formula.arity()), formula);
}

/// The operands' elements, each in its own type.
inline Tensor map_each(Builder& build, DType dtype, const std::vector<Tensor>& operands,
                       const Formula& formula) {
  return build.map(dtype, operands, formula);
}

}  // namespace ingot::compiler
