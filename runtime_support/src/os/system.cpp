// The environment, the clock and the heap, on each operating system.
#include "os/system.h"

#include <ingot/memory.h>

#include <cstdlib>
#include <new>

#include "os/windows_api.h"

#if INGOT_HAS_OS && !defined(_WIN32)
#include <sched.h>
#include <time.h>
#endif
#if INGOT_HAS_OS && defined(__linux__)
#include <sys/mman.h>
#define INGOT_HAS_HUGE_PAGES 1
#else
#define INGOT_HAS_HUGE_PAGES 0
#endif

namespace ingot::INGOT_ABI::os {

const char* environment_variable([[maybe_unused]] const char* name) {
#if INGOT_HAS_OS
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // As Microsoft's library has it.
  return std::getenv(name);
#pragma GCC diagnostic pop
#else
  return nullptr;
#endif
}

std::int64_t microseconds() {
#if !INGOT_HAS_OS
  return 0;
#elif defined(_WIN32)
  LARGE_INTEGER ticks = {}, rate = {};
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * 1'000'000 +
         ticks.QuadPart % rate.QuadPart * 1'000'000 / rate.QuadPart;
#else
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return std::int64_t{now.tv_sec} * 1'000'000 + now.tv_nsec / 1000;
#endif
}

void yield_core() {
#if INGOT_HAS_THREADS && defined(_WIN32)
  SwitchToThread();
#elif INGOT_HAS_THREADS
  sched_yield();
#endif
}

#if INGOT_HAS_HEAP
namespace {

constexpr Index kHugePageBytes = Index{1} << 21;

/// A block that fills most of a huge page gets whole ones. Besides sparing the TLB, they spread
/// evenly over the cache's sets, where scattered small pages collide.
Index granule_of(Index bytes) {
  return INGOT_HAS_HUGE_PAGES && bytes > kHugePageBytes / 4 * 3 ? kHugePageBytes : kBlockAlignment;
}

}  // namespace

void* allocate_block(Index bytes) {
  if (bytes > kMaxIndex - kHugePageBytes) return nullptr;
  const Index granule = granule_of(bytes);
  const auto padded = static_cast<std::size_t>(round_up(bytes, granule));
  void* block = ::operator new(padded, static_cast<std::align_val_t>(granule), std::nothrow);
#if INGOT_HAS_HUGE_PAGES && defined(MADV_HUGEPAGE)
  if (block != nullptr && granule == kHugePageBytes) madvise(block, padded, MADV_HUGEPAGE);
#endif
  return block;
}

void release_block(void* block, Index bytes) {
  ::operator delete(block, static_cast<std::align_val_t>(granule_of(bytes)));
}
#else
void* allocate_block(Index /*bytes*/) { return nullptr; }
void release_block(void* /*block*/, Index /*bytes*/) {}
#endif

}  // namespace ingot::INGOT_ABI::os
