// The owner of all that the compiler interns or caches.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace ingot::compiler {

/// Every symbol, expression and schema belongs to the newest context of its thread, and so does any
/// model or plan that holds one. None may outlive it, or meet those of another context.
class CompilerContext {
 public:
  CompilerContext();
  CompilerContext(const CompilerContext&) = delete;
  CompilerContext& operator=(const CompilerContext&) = delete;
  ~CompilerContext();

  /// The current context's only object of a type that is the caller's own. It is made on first use.
  template <typename State>
  static State& state() {
    static const std::size_t kSlot = new_slot();
    void* found = find(kSlot);
    return *static_cast<State*>(found != nullptr ? found : keep(kSlot, std::make_shared<State>()));
  }

 private:
  static std::size_t new_slot();
  static void* find(std::size_t slot);
  static void* keep(std::size_t slot, std::shared_ptr<void> state);

  CompilerContext* outer_;
  std::vector<std::shared_ptr<void>> states_;
};

}  // namespace ingot::compiler
