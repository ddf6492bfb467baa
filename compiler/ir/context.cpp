#include "compiler/ir/context.h"

#include <atomic>
#include <utility>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

thread_local CompilerContext* current = nullptr;

}  // namespace

CompilerContext::CompilerContext() : outer_(std::exchange(current, this)) {}

CompilerContext::~CompilerContext() { current = outer_; }

std::size_t CompilerContext::new_slot() {
  static std::atomic<std::size_t> count;
  return count++;
}

void* CompilerContext::find(std::size_t slot) {
  if (current == nullptr) internal_error("this thread has no CompilerContext");
  return slot < current->states_.size() ? current->states_[slot].get() : nullptr;
}

void* CompilerContext::keep(std::size_t slot, std::shared_ptr<void> state) {
  if (slot >= current->states_.size()) current->states_.resize(slot + 1);
  return (current->states_[slot] = std::move(state)).get();
}

}  // namespace ingot::compiler
