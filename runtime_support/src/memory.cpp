// Allocates aligned blocks.
#include <ingot/memory.h>

#include <new>

namespace ingot {
namespace {

constexpr std::align_val_t kAlignment{kBlockAlignment};

}  // namespace

Allocation::Allocation(Index bytes) {
  if (bytes <= 0 || bytes > PTRDIFF_MAX - kBlockAlignment) return;
  block_.data = ::operator new(static_cast<std::size_t>(bytes), kAlignment, std::nothrow);
  if (block_.data != nullptr) block_.bytes = bytes;
}

Allocation::~Allocation() {
  if (block_.data != nullptr) ::operator delete(block_.data, kAlignment);
}

bool Allocation::grow(Index bytes) {
  // Growing by half keeps a sequence that lengthens with each call from allocating in each.
  const Index generous = max(bytes, block_.bytes + block_.bytes / 2);
  *this = Allocation();
  *this = Allocation(generous);
  if (block_.data == nullptr) *this = Allocation(bytes);
  return block_.data != nullptr;
}

}  // namespace ingot
