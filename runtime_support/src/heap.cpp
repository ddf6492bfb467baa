// Keeps the blocks that hold a call's inputs apart from those that it writes.
#include <ingot/heap.h>
#include <ingot/inputs.h>

#include <new>
#include <utility>

namespace ingot::INGOT_ABI {

Error Heap::prepare(int slots, const Inputs& inputs) {
  if (slots > slot_count() && !add_slots(slots)) {
    return Error::make(ErrorCode::kOutOfMemory, "out of memory for the heap");
  }
  for (Slot* slot = this->slots(); slot != this->slots() + slots; ++slot) {
    if (inputs.find_overlap(slot->current.block()) == nullptr) continue;
    if (const Input* stale = inputs.find_overlap(slot->spare.block())) return stale_output(*stale);
    std::swap(slot->current, slot->spare);
  }
  return {};
}

Heap& Heap::operator=(Heap&& other) noexcept {
  std::swap(table_, other.table_);
  return *this;
}

bool Heap::add_slots(int count) {
  Allocation table(count * Index{sizeof(Slot)});
  if (table.data() == nullptr) return false;
  for (int slot = 0; slot < count; ++slot) {
    Slot* added = new (table.data() + slot * sizeof(Slot)) Slot{};
    if (slot >= slot_count()) continue;
    added->current = std::move(slots()[slot].current);
    added->spare = std::move(slots()[slot].spare);
  }
  destroy_slots();
  table_ = std::move(table);
  return true;
}

void Heap::destroy_slots() {
  for (int slot = 0; slot < slot_count(); ++slot) slots()[slot].~Slot();
}

}  // namespace ingot::INGOT_ABI
