// Starts a Cortex-M, and leaves the rest to newlib, which reaches the host's files by semihosting.
#include <cstdint>

extern "C" void _start();  // NOLINT(readability-identifier-naming)

namespace {

void reset() {
  *reinterpret_cast<volatile std::uint32_t*>(0xe000ed88) = 0xf << 20;  // Turns on the FPU.
  _start();
}

}  // namespace

struct Vectors {
  std::uintptr_t stack;
  void (*on_reset)();
};

extern "C" [[gnu::section(".vectors")]] const Vectors kVectors = {0x20010000, reset};
