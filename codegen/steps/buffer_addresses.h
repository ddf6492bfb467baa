// Where generated code finds each buffer during a call.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/steps/call_symbols.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// What a person would call it. The archive names a mask after its last operator.
std::string plain_name(const Buffer& buffer);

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

  /// The members of `call.at`: the offsets in the arena that depend on sizes.
  const std::vector<std::pair<std::string, Sym>>& named_offsets() const { return named_offsets_; }

 private:
  void name_offsets();

  const Plan& plan_;
  const Signature& signature_;
  const MemoryPlan& memory_;
  std::int64_t scratch_bytes_;  ///< A tile's tensors follow these.
  const CallSymbols& symbols_;
  std::vector<int> tensor_ports_;
  std::vector<std::pair<std::string, Sym>> named_offsets_;
  std::map<const Buffer*, std::string> offset_names_;
};

}  // namespace ingot::compiler
