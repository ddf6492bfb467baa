// Allocates aligned blocks.
#include <ingot/memory.h>

#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ingot::INGOT_ABI {
namespace {

constexpr Index kHugePageBytes = Index{1} << 21;

/// A block that fills most of a huge page gets whole ones. Besides sparing the TLB, they spread
/// evenly over the cache's sets, where scattered small pages collide.
Index granule_of(Index bytes) {
  return bytes > kHugePageBytes / 4 * 3 ? kHugePageBytes : kBlockAlignment;
}

}  // namespace

Allocation::Allocation(Index bytes) {
  if (bytes <= 0 || bytes > PTRDIFF_MAX - kHugePageBytes) return;
  const Index granule = granule_of(bytes);
  const auto padded = static_cast<std::size_t>(round_up(bytes, granule));
  block_.data = ::operator new(padded, static_cast<std::align_val_t>(granule), std::nothrow);
  if (block_.data == nullptr) return;
  block_.bytes = bytes;
#ifdef MADV_HUGEPAGE
  if (granule == kHugePageBytes) madvise(block_.data, padded, MADV_HUGEPAGE);
#endif
}

Allocation::~Allocation() {
  if (block_.data == nullptr) return;
  ::operator delete(block_.data, static_cast<std::align_val_t>(granule_of(block_.bytes)));
}

bool Allocation::grow(Index bytes) {
  // Growing by half keeps a sequence that lengthens with each call from allocating in each.
  const Index generous = max(bytes, block_.bytes + block_.bytes / 2);
  *this = Allocation();
  *this = Allocation(generous);
  if (block_.data == nullptr) *this = Allocation(bytes);
  return block_.data != nullptr;
}

}  // namespace ingot::INGOT_ABI
