// Finds the instruction sets of the host.
#include <ingot/cpu/isa.h>

#include <cstdlib>
#include <cstring>
#include <iterator>

namespace ingot::INGOT_ABI {
namespace {

/// Whatever INGOT_WITH_ macros this is built with: it may serve models that have other ones.
Isa detect() {
#define INGOT_RUNS_IN(x, name, enumerator, NAME, header, runs) static_cast<bool>(runs),
  const bool is_available[] = {INGOT_EACH_ISA(INGOT_RUNS_IN, )};
  const char* cap = std::getenv("INGOT_ISA");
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
  static const Isa kBest = detect();
  return kBest;
}

const char* isa_name(Isa isa) {
#define INGOT_NAME_IN(x, name, ...) #name,
  constexpr const char* kNames[] = {INGOT_EACH_ISA(INGOT_NAME_IN, )};
  return kNames[static_cast<int>(isa)];
}

}  // namespace ingot::INGOT_ABI
