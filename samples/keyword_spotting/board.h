// What the program needs of a Cortex-M4. Text goes to the debugger or to QEMU, by semihosting.
#pragma once

#include <cstdint>

namespace board {

void print(const char* text);
void print(std::uint32_t number);

/// Of the processor's clock, since the last call. The count has 24 bits.
std::uint32_t take_ticks();

/// The deepest that the stack has been.
std::uint32_t stack_bytes();

}  // namespace board

/// What the board runs once it has started. It returns whether all went well.
bool run_program();
