// Lowers a node that has been bound to a user's kernel.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

class Operator;
struct Results;

struct KernelBinding {
  /// Which of the node's tensors the kernel sees at some place. One that it writes has both an
  /// argument and a result.
  struct Slot {
    std::string argument;  ///< Empty for a result.
    int item = -1;         ///< Set if the argument is a list.
    int result = -1;
    bool is_allocated_by_kernel = false;
  };

  std::string op;  ///< The node's, before it was bound.
  UserKernelCall call;
  std::vector<Slot> slots;  ///< For each tensor of `call`, in order. Those have no memory yet.
};

/// By the `op` of each bound node, which no other has. Passes leave such an operator alone.
using KernelBindings = std::map<std::string, KernelBinding>;

Results call_user_kernel(Operator& op, const KernelBinding& binding);

}  // namespace ingot::compiler
