// From the Graph IR to the Loops IR.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/ir/error.h"
#include "compiler/ir/loops.h"
#include "compiler/ir/model.h"
#include "compiler/lowering/rule.h"
#include "compiler/lowering/user_kernel_call.h"

namespace ingot::compiler {

struct LoweringOptions {
  /// Gives null for an operator that has none.
  const Rule* (*find_rule)(std::string_view op) = nullptr;
  /// Refuse operators that would need libtorch at run time.
  bool standalone = false;
  Target target;
  bool allows_winograd = true;
  PrecisionPolicy precision;
  const KernelBindings* kernels = nullptr;
};

struct UnsupportedOperators : UserError {
  UnsupportedOperators(const std::string& message, std::set<std::string> names)
      : UserError(message), operators(std::move(names)) {}
  std::set<std::string> operators;
};

/// Needs a model without mutation and with its weights extracted; the program points into it.
/// Throws UnsupportedOperators, which lists every operator that cannot be compiled.
Program lower(const Model& model, const LoweringOptions& options);

/// Whether the node's operator has a rule that accepts its arguments on the target. One that writes
/// in place has none: its pure overload may.
bool has_lowering(const Node& node, const LoweringOptions& options);

/// Runs the node's rule on stand-ins with the operands' strides, and gives the results the shapes
/// that it derives. Their strides become empty, unless they are views of the first operand.
bool derive_layouts(Node& node, const LoweringOptions& options);

}  // namespace ingot::compiler
