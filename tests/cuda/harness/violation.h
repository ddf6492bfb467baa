// Ends a program that a GPU would have failed, or answered wrongly.
#pragma once

namespace emulator {

/// Prints the message and exits with kViolationStatus. It is no error code, so that a test which
/// expects the program to refuse its input cannot mistake one for the other.
[[noreturn]] void violation(const char* format, ...) __attribute__((format(printf, 1, 2)));

/// The same, followed by the function and line of the instruction at `code`.
[[noreturn]] void violation_at(const void* code, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

}  // namespace emulator
