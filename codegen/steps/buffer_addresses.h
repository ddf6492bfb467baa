// Where generated code finds each buffer during a call.
#pragma once

#include <string>
#include <vector>

#include "codegen/steps/call_symbols.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

class BufferAddresses {
 public:
  /// `method` indexes the plan's functions.
  BufferAddresses(const Plan& plan, std::size_t method, const CallSymbols& symbols);

  /// The input ports that are tensors, in the order in which a call numbers them.
  const std::vector<int>& tensor_ports() const { return tensor_ports_; }

  /// A pointer to the first element, as in "call.arena<float>(128)".
  std::string address_of(const Buffer* buffer) const;
  /// Null unless the buffer is on the heap.
  const Placement* heap_placement(const Buffer* buffer) const;

 private:
  const Plan& plan_;
  const Signature& signature_;
  const MemoryPlan& memory_;
  const CallSymbols& symbols_;
  std::vector<int> tensor_ports_;
};

}  // namespace ingot::compiler
