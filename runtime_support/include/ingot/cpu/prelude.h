// Everything that the text between target_begin.h and target_end.h needs. Include it first, at file
// scope: a header first seen under a target pragma would leak that target into shared functions.
#ifndef INGOT_CPU_PRELUDE_H
#define INGOT_CPU_PRELUDE_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/isa.h>
#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cpu/narrow_arguments.h>
#include <ingot/cpu/parallel.h>
#include <ingot/cpu/windows_stack.h>
#include <ingot/floating_point.h>
#include <ingot/scalar.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

// The other sets use compiler builtins instead, since <immintrin.h> adds a second to every model's
// build.
#if INGOT_WITH_NEON || INGOT_WITH_NEON32
#include <arm_neon.h>
#endif

#define INGOT_INLINED __attribute__((always_inline))
#define INGOT_INLINE inline INGOT_INLINED

namespace ingot::INGOT_ABI {

/// Fetches into L2. An address that may lie outside its array is passed as an integer.
INGOT_INLINE void prefetch_line(const void* address) { __builtin_prefetch(address, 0, 2); }
INGOT_INLINE void prefetch_line(std::uintptr_t address) {
  prefetch_line(reinterpret_cast<const void*>(address));
}

}  // namespace ingot::INGOT_ABI

#endif
