// Finds the instruction sets of the host.
#include <ingot/cpu/isa.h>

#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace ingot::INGOT_ABI {
namespace {

/// Whatever INGOT_WITH_ macros this is built with: it may serve models that have other ones.
bool is_available(Isa isa) {
#ifdef __x86_64__
  // These builtins also check that the operating system saves the wide registers. Every CPU with
  // AVX2 and FMA has F16C, which older compilers cannot ask about.
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::kAvx2) return avx2;
  if (isa == Isa::kAvx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  }
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return true;
#endif
  return isa == Isa::kPortable;
}

Isa detect() {
  const char* cap = std::getenv("INGOT_ISA");
  Isa best = Isa::kPortable;
  for (const Isa isa : {Isa::kPortable, Isa::kNeon, Isa::kAvx2, Isa::kAvx512}) {
    if (is_available(isa)) best = isa;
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
  constexpr const char* kNames[] = {"portable", "neon", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace ingot::INGOT_ABI
