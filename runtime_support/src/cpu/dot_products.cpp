// Settles which of the CPU's ways to multiply are used.
#include <ingot/cpu/dot_products.h>

#include <cstring>

#include "os/processor.h"
#include "os/system.h"

namespace ingot::INGOT_ABI {
namespace {

enum Way : unsigned {
  kFound = 1,
  kAllowed = 2,
  kPairs = 4,
  kAvx2Int8 = 8,
  kAvx512Int8 = 16,
  kAvx512Bf16 = 32,
  kNeonInt8 = 64,
  kNeonInt8Matrices = 128,
  kNeonBf16 = 256,
};

bool is_switched_on(const char* variable, bool by_default) {
  const char* setting = os::environment_variable(variable);
  return setting == nullptr ? by_default : std::strcmp(setting, "0") != 0;
}

unsigned find_ways() {
  const os::Processor cpu = os::find_processor();
  const auto when = [](bool holds, Way way) { return holds ? way : 0U; };
  return kFound | when(is_switched_on("INGOT_DOT_PRODUCTS", true), kAllowed) |
         when(is_switched_on("INGOT_PAIRED_PRODUCTS", cpu.is_amd), kPairs) |
         when(cpu.avx2_int8, kAvx2Int8) | when(cpu.avx512_int8, kAvx512Int8) |
         // Intel issues one of these in two cycles, against four FMAs.
         when(cpu.avx512_bf16 && cpu.is_amd, kAvx512Bf16) | when(cpu.neon_int8, kNeonInt8) |
         when(cpu.neon_int8_matrices, kNeonInt8Matrices) | when(cpu.neon_bf16, kNeonBf16);
}

/// Threads that meet here find the same, so no lock is needed.
unsigned* known_ways() {
  static unsigned ways = 0;
  if (__atomic_load_n(&ways, __ATOMIC_RELAXED) == 0)
    __atomic_store_n(&ways, find_ways(), __ATOMIC_RELAXED);
  return &ways;
}

bool has_ways(unsigned wanted) {
  return (__atomic_load_n(known_ways(), __ATOMIC_RELAXED) & wanted) == wanted;
}

void set_way(Way way, bool is_on) {
  const unsigned others = __atomic_load_n(known_ways(), __ATOMIC_RELAXED) & ~way;
  __atomic_store_n(known_ways(), is_on ? others | way : others, __ATOMIC_RELAXED);
}

}  // namespace

bool uses_int8_dot_products(Isa isa) {
  return (isa == Isa::kAvx512 && has_ways(kAllowed | kAvx512Int8)) ||
         (isa == Isa::kAvx2 && has_ways(kAllowed | kAvx2Int8)) ||
         (isa == Isa::kNeon && has_ways(kAllowed | kNeonInt8));
}

bool uses_bf16_dot_products(Isa isa) {
  return (isa == Isa::kAvx512 && has_ways(kAllowed | kAvx512Bf16)) ||
         (isa == Isa::kNeon && has_ways(kAllowed | kNeonBf16));
}

bool uses_int8_matrix_products(Isa isa) {
  return isa == Isa::kNeon && has_ways(kAllowed | kNeonInt8 | kNeonInt8Matrices);
}

bool uses_paired_products() { return has_ways(kPairs); }

void allow_dot_products(bool allowed) { set_way(kAllowed, allowed); }
void use_paired_products(bool used) { set_way(kPairs, used); }

}  // namespace ingot::INGOT_ABI
