// The small services of the operating system, and what stands in for them where there is none.
#ifndef INGOT_SRC_OS_SYSTEM_H
#define INGOT_SRC_OS_SYSTEM_H

#include <ingot/index.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI::os {

/// Null if it is not set.
const char* environment_variable(const char* name);

/// Of a clock that never goes back. Without a clock, it is always zero.
std::int64_t microseconds();

/// Offers the core to any thread that lacks one.
void yield_core();

/// Null if there is not enough memory. The block is aligned to at least kBlockAlignment.
void* allocate_block(Index bytes);
void release_block(void* block, Index bytes);

}  // namespace ingot::INGOT_ABI::os

#endif
