// The text of the function that performs one step.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Steps that differ only in their buffers and symbols have equal texts.
struct KernelFunction {
  /// What stands before the name.
  std::string specifiers = "void";
  /// Between the parentheses.
  std::string parameters;
  /// Between the braces, indented by two spaces. It needs `using ingot::Index;` around it.
  std::string body;
  /// What to pass after any context: a buffer's first element, or a symbol's value.
  std::vector<std::variant<Buffer*, Symbol>> arguments;
  /// For each parameter that takes a symbol, the name of that symbol.
  std::map<std::string, std::string> symbol_names;
  /// Headers to include at file scope, as in "ingot/math.h".
  std::vector<std::string> headers;
  /// Whether it may report a fault to its context.
  bool can_fault = false;
};

}  // namespace ingot::compiler
