// Checks each load and store of a kernel, for its bounds and for races. The compiler reports them
// through the calls that -fsanitize=thread inserts, which this library answers in its own way.
#pragma once

#include <cstddef>

namespace emulator {

// The scheduler says what happens, in this order.

/// `stacks` is the memory that is private to the threads.
void begin_launch(const void* kernel, int device, const char* stacks, std::size_t stack_bytes);
void begin_block(std::size_t dynamic_bytes, bool is_early);
void resume_thread(int thread);
void suspend_thread();
void pass_warp_barrier(int warp);
void pass_block_barrier();
void end_launch();

}  // namespace emulator
