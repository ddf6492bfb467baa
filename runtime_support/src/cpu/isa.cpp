// Finds the instruction sets of the host.
#include <ingot/cpu/isa.h>

#include <cstring>
#include <iterator>

#include "os/processor.h"
#include "os/system.h"

namespace ingot::INGOT_ABI {
namespace {

/// Whatever INGOT_WITH_ macros this is built with: it may serve models that have other ones.
Isa detect() {
#define INGOT_RUNS_IN(x, name, enumerator, NAME, header, runs) static_cast<bool>(runs),
  const os::Processor cpu = os::find_processor();
  const bool is_available[] = {INGOT_EACH_ISA(INGOT_RUNS_IN, )};
  const char* cap = os::environment_variable("INGOT_ISA");
  Isa best = Isa::kPortable;
  for (std::size_t row = 0; row < std::size(is_available); ++row) {
    const auto isa = static_cast<Isa>(row);
    if (is_available[row]) best = isa;
    if (cap != nullptr && std::strcmp(cap, isa_name(isa)) == 0) break;
  }
  return best;
}

}  // namespace

Isa best_isa() {
  // Threads that meet here find the same, so no lock is needed.
  static int known = -1;
  int best = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (best < 0) __atomic_store_n(&known, best = static_cast<int>(detect()), __ATOMIC_RELAXED);
  return static_cast<Isa>(best);
}

const char* isa_name(Isa isa) {
#define INGOT_NAME_IN(x, name, ...) #name,
  constexpr const char* kNames[] = {INGOT_EACH_ISA(INGOT_NAME_IN, )};
  return kNames[static_cast<int>(isa)];
}

}  // namespace ingot::INGOT_ABI
