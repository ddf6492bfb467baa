// Checks one kernel's parameters against one use of its operator.
#pragma once

#include <string>
#include <vector>

#include "codegen/clang/kernel_declaration.h"
#include "compiler/driver/user_kernels/uses.h"
#include "compiler/lowering/user_kernel_call.h"

namespace ingot::compiler {

struct KernelMatch {
  struct Problem {
    std::string place;  ///< In the header.
    std::string text;
  };

  const KernelDeclaration* kernel;
  std::vector<Problem> problems;  ///< If there are any, the rest means nothing.
  int conversions = 0;
  KernelBinding binding;
  /// The operands that the kernel writes, in argument order. If the use is not functional, the
  /// binding expects the node to get a further result for each.
  std::vector<Value*> written;
};

KernelMatch match_kernel(const KernelDeclaration& kernel, const OperatorUse& use);

}  // namespace ingot::compiler
