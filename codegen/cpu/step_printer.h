// The steps of a method as functions that call its kernels in order.
#pragma once

#include <string>

#include "codegen/buffer_addresses.h"
#include "codegen/call_symbols.h"
#include "codegen/kernels/kernel_table.h"

namespace ingot::compiler {

struct StepFunctions {
  /// Each takes a `Call& call`, and comes before its callers.
  std::string definitions;
  /// The function that runs all the steps; empty if there are none.
  std::string entry;
  /// If so, `entry` returns false after it has recorded the failure.
  bool can_fail = false;
  bool uses_scratch = false;
};

/// `method` indexes the plan's functions. Its kernels are added to `kernels`.
StepFunctions print_steps(const Plan& plan, std::size_t method, const CallSymbols& symbols,
                          const BufferAddresses& addresses, KernelTable& kernels);

}  // namespace ingot::compiler
