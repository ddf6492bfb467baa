#include "compiler/host/fenced_copy.h"

#include <ingot/index.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

namespace ingot::compiler {

FencedCopy::FencedCopy(std::span<const std::byte> bytes) {
  const Index page = sysconf(_SC_PAGESIZE);
  const std::size_t usable = round_up(std::ssize(bytes), page);
  void* address = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {static_cast<std::byte*>(address), usable + page};
  if (mprotect(address, usable, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapping_.data(), mapping_.size());
    throw std::bad_alloc();
  }
  bytes_ = mapping_.first(usable).last(bytes.size());
  std::ranges::copy(bytes, bytes_.begin());
}

FencedCopy::~FencedCopy() { munmap(mapping_.data(), mapping_.size()); }

}  // namespace ingot::compiler
