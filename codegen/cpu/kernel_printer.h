// A loop or a call of the support library, as the text of one function for every instruction set.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Steps that differ only in their buffers and symbols have equal `parameters` and `body`.
struct KernelFunction {
  /// Between the parentheses. The first is an `ingot::Context&`.
  std::string parameters;
  /// Between the braces, indented by two spaces. It needs `using ingot::Index;` and
  /// `using namespace ingot::INGOT_TARGET_NAMESPACE;` around it.
  std::string body;
  /// What to pass after the context: a buffer's first element, or a symbol's value.
  std::vector<std::variant<Buffer*, Symbol>> arguments;
  /// Headers to include at file scope, as in "ingot/math.h".
  std::vector<std::string> headers;
  /// Whether the caller must look at `context.fault()` afterwards.
  bool can_fault = false;
  bool uses_scratch = false;
};

/// `step` is a Loop or a Call.
KernelFunction print_kernel(const Step& step);

}  // namespace ingot::compiler
