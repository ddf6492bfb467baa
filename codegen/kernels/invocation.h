// The names that the support library has for a kernel and its arguments.
#pragma once

#include <string>
#include "compiler/ir/loops.h"

namespace ingot::compiler {

struct Invocation {
  std::string function;
  /// The struct that the fields are assigned to by name. If empty, they are passed in order.
  std::string arguments_type;
  /// The header that declares the function, unless every CPU model includes that.
  std::string header;
};

/// Of a routine, or of one of the CPU's tuned kernels.
Invocation host_invocation(const Call& call);

/// The function of that, without its namespace.
std::string kernel_name(const Call& call);

std::string enumerator_of(Cell cell);
std::string enumerator_of(CacheType type);
std::string enumerator_of(FourierKind kind);

}  // namespace ingot::compiler
