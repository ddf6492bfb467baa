// Lets AddressSanitizer see the buffers within an arena, for code compiled with --guard-arena.
// Without that sanitizer, nothing here has an effect.
#ifndef INGOT_ARENA_GUARD_H
#define INGOT_ARENA_GUARD_H

#include <ingot/index.h>

#include <cstddef>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#endif

namespace ingot::INGOT_ABI {

/// Makes any access to these bytes an error.
inline void conceal(const void* address, Index bytes) {
  ASAN_POISON_MEMORY_REGION(address, static_cast<std::size_t>(bytes));
}

inline void expose(const void* address, Index bytes) {
  ASAN_UNPOISON_MEMORY_REGION(address, static_cast<std::size_t>(bytes));
}

/// Conceals an arena for one call, whose steps expose each buffer while it is live.
class ArenaGuard {
 public:
  ArenaGuard(const void* arena, Index bytes) : arena_(arena), bytes_(bytes) {
    conceal(arena, bytes);
  }
  ArenaGuard(const ArenaGuard&) = delete;
  ArenaGuard& operator=(const ArenaGuard&) = delete;
  ~ArenaGuard() { expose(arena_, bytes_); }

 private:
  const void* arena_;
  Index bytes_;
};

}  // namespace ingot::INGOT_ABI

#endif
