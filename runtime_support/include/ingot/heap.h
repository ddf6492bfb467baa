// Memory for tensors whose size depends on data and has no bound.
#ifndef INGOT_HEAP_H
#define INGOT_HEAP_H

#include <ingot/memory.h>
#include <ingot/result.h>

namespace ingot::INGOT_ABI {

struct Inputs;

/// Numbered blocks that grow on demand and are kept for later calls. Outputs may point into them,
/// and stay valid until the next call with this heap, which may take them as inputs.
class Heap {
 public:
  Heap() = default;
  Heap(Heap&&) noexcept = default;
  Heap& operator=(Heap&& other) noexcept;
  ~Heap() { destroy_slots(); }

  /// Starts a call: sets aside any block that holds one of `inputs`.
  Error prepare(int slots, const Inputs& inputs);

  /// Growing a slot discards its contents.
  bool reserve(int slot, Index bytes) { return this->slots()[slot].current.reserve(bytes); }
  std::byte* data(int slot) const { return slots()[slot].current.data(); }

 private:
  struct Slot {
    Allocation current, spare;
  };

  Slot* slots() const { return reinterpret_cast<Slot*>(table_.data()); }
  int slot_count() const { return static_cast<int>(table_.bytes() / Index{sizeof(Slot)}); }
  bool add_slots(int count);
  void destroy_slots();

  Allocation table_;
};

}  // namespace ingot::INGOT_ABI

#endif
