// A call of a user's kernel as statements of a step function, over <ingot/kernel.h>.
#pragma once

#include <functional>
#include <string>

#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {

struct Interface;

struct UserKernelStatements {
  std::string text;
  bool can_fail = false;  ///< They then return false from the enclosing function.
};

/// The step holds a UserKernelCall. The statements use `call.context` or `call.stream()`, if the
/// kernel takes one, and `call.fail` and `call.failure()`. `locals` names their variables.
///
/// `allocation` is asked about each buffer that `is_allocated_by_kernel`. It gives an expression
/// that reserves the buffer, or else records a failure and is false. That and the buffer's address
/// are evaluated while the kernel runs, once the buffer's sizes have their values.
UserKernelStatements print_user_kernel_call(
    const Step& step, const Spelling& spelling, NameScope& locals,
    const std::function<std::string(const Buffer*)>& allocation);

/// Whether the step calls a user's kernel that chooses the buffer's size.
bool is_allocated_by_kernel(const Buffer* buffer, const Step& step);

/// The #include lines for the user's headers. Throws UserError if the model's name is in the way
/// of a header or a kernel.
std::string print_user_kernel_includes(const Program& program, const Interface& interface);

}  // namespace ingot::compiler
