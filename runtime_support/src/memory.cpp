// Allocates aligned blocks.
#include <ingot/memory.h>

#include "os/system.h"

namespace ingot::INGOT_ABI {

Allocation::Allocation(Index bytes) {
  if (bytes > 0) block_.data = os::allocate_block(bytes);
  if (block_.data != nullptr) block_.bytes = bytes;
}

Allocation::~Allocation() {
  if (block_.data != nullptr) os::release_block(block_.data, block_.bytes);
}

bool Allocation::grow(Index bytes) {
  // Growing by half keeps a sequence that lengthens with each call from allocating in each.
  const Index generous = max(bytes, saturated(std::int64_t{block_.bytes} / 2 * 3));
  *this = Allocation();
  *this = Allocation(generous);
  if (block_.data == nullptr) *this = Allocation(bytes);
  return block_.data != nullptr;
}

}  // namespace ingot::INGOT_ABI
