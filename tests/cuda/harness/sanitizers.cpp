// The calls that the sanitizers' instrumentation makes, other than those of accesses.cpp.
#include <cstdint>

#include "violation.h"

namespace {

/// How each record of -fsanitize=undefined starts.
struct SourcePlace {
  const char* file;
  std::uint32_t line, column;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
extern "C" {

void __ubsan_handle_type_mismatch_v1(const SourcePlace* place, const void* address) {
  emulator::violation_at(__builtin_return_address(0), "%s:%u: a misaligned access at %p",
                         place->file, place->line, address);
}

void __ubsan_handle_out_of_bounds(const SourcePlace* place, const void* /*index*/) {
  emulator::violation_at(__builtin_return_address(0), "%s:%u: an array's index is out of bounds",
                         place->file, place->line);
}

void __tsan_init() {}
void __tsan_vptr_update(void* /*object*/, void* /*table*/) {}

// The atomic operations of host code are replaced by calls, and must still happen.
void __tsan_atomic_thread_fence(int /*order*/) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int /*order*/) {}

#define EMULATOR_UPDATE(bits, name, builtin)                                                   \
  std::uint##bits##_t __tsan_atomic##bits##_##name(std::uint##bits##_t* address,               \
                                                   std::uint##bits##_t value, int /*order*/) { \
    return builtin(address, value, __ATOMIC_SEQ_CST);                                          \
  }

#define EMULATOR_COMPARE(bits, name)                                                             \
  bool __tsan_atomic##bits##_##name(std::uint##bits##_t* address, std::uint##bits##_t* expected, \
                                    std::uint##bits##_t value, int /*order*/, int /*order*/) {   \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST,        \
                                       __ATOMIC_SEQ_CST);                                        \
  }

#define EMULATOR_ATOMICS(bits)                                                              \
  std::uint##bits##_t __tsan_atomic##bits##_load(const std::uint##bits##_t* address, int) { \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                      \
  }                                                                                         \
  EMULATOR_UPDATE(bits, store, __atomic_exchange_n)                                         \
  EMULATOR_UPDATE(bits, exchange, __atomic_exchange_n)                                      \
  EMULATOR_UPDATE(bits, fetch_add, __atomic_fetch_add)                                      \
  EMULATOR_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                      \
  EMULATOR_UPDATE(bits, fetch_and, __atomic_fetch_and)                                      \
  EMULATOR_UPDATE(bits, fetch_or, __atomic_fetch_or)                                        \
  EMULATOR_COMPARE(bits, compare_exchange_strong)                                           \
  EMULATOR_COMPARE(bits, compare_exchange_weak)

EMULATOR_ATOMICS(8)
EMULATOR_ATOMICS(32)
EMULATOR_ATOMICS(64)

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
