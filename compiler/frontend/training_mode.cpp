#include "compiler/frontend/training_mode.h"

#include <algorithm>

namespace ingot::compiler {

bool shows_training_mode(const Node& node) {
  const auto has = [&](std::initializer_list<std::string_view> names, auto test) {
    return std::ranges::any_of(node.arguments, [&](const NamedArgument& argument) {
      return std::ranges::count(names, argument.name) > 0 && test(argument.value);
    });
  };
  const auto is_set = [](const Argument& value) {
    const auto* scalar = std::get_if<Expr>(&value);
    if (scalar == nullptr) return std::holds_alternative<Value*>(value);
    return (*scalar)->integer != 0 || (*scalar)->real != 0;
  };
  if (!node.op.starts_with("aten.")) return false;
  // A norm without running statistics, or a recurrent layer without dropout, is the same either
  // way.
  return has({"dropout_p"}, is_set) ||
         (has({"train", "training"}, is_set) && has({"p", "dropout", "running_mean"}, is_set));
}

}  // namespace ingot::compiler
