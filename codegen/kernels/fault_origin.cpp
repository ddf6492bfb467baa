#include "codegen/kernels/fault_origin.h"

#include <optional>

namespace ingot::compiler {

std::string fault_origin(const Step& step) {
  const auto* call = std::get_if<Call>(&step.action);
  if (call != nullptr && facts_of(call->kernel).can_fault) return describe(step.origin);
  // The least, since the same step may reach a printer with its expressions in another order.
  std::optional<std::string> least;
  for (const Expr expression : expressions_of(step)) {
    if (!expression->can_fault) continue;
    visit(expression, [&](Expr node) {
      if (node->origin && (!least || node->origin < least)) least = node->origin;
    });
  }
  return least.value_or(describe(step.origin));
}

}  // namespace ingot::compiler
