// x86 has an instruction for its features. On Arm only the operating system knows them.
#include "os/processor.h"

#include <cstddef>

#if INGOT_HAS_OS && defined(__linux__) && (defined(__aarch64__) || defined(__arm__))
#include <sys/auxv.h>
#elif INGOT_HAS_OS && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace ingot::INGOT_ABI::os {
namespace {

[[maybe_unused]] constexpr bool has_bits(unsigned long word, unsigned long bits) {
  return (word & bits) == bits;
}

#ifdef __x86_64__
struct CpuidLeaf {
  unsigned eax, ebx = 0, ecx, edx = 0;

  explicit CpuidLeaf(unsigned leaf, unsigned subleaf = 0) : eax(leaf), ecx(subleaf) {
    __asm__("cpuid" : "+a"(eax), "=b"(ebx), "+c"(ecx), "=d"(edx));
  }
};

void ask_processor(Processor& cpu) {
  constexpr unsigned kStartOfAuthenticAmd = 0x68747541;
  // FMA, XGETBV, AVX and F16C; then AVX-512 F, DQ, BW and VL.
  constexpr unsigned kAvx = 1U << 12 | 1U << 27 | 1U << 28 | 1U << 29;
  constexpr unsigned kAvx512 = 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31;
  const CpuidLeaf maker(0);
  cpu.is_amd = maker.ebx == kStartOfAuthenticAmd;
  if (maker.eax < 7 || !has_bits(CpuidLeaf(1).ecx, kAvx)) return;
  unsigned saved_registers = 0;
  __asm__ volatile("xgetbv" : "=a"(saved_registers) : "c"(0) : "edx");
  const CpuidLeaf first(7);
  const unsigned second = first.eax >= 1 ? CpuidLeaf(7, 1).eax : 0;
  cpu.avx2 = has_bits(saved_registers, 0x6) && has_bits(first.ebx, 1U << 5);
  cpu.avx512 = cpu.avx2 && has_bits(saved_registers, 0xe0) && has_bits(first.ebx, kAvx512);
  cpu.avx2_int8 = has_bits(second, 1U << 4);
  cpu.avx512_int8 = has_bits(first.ecx, 1U << 11);
  cpu.avx512_bf16 = has_bits(second, 1U << 5);
}
#elif INGOT_HAS_OS && defined(__linux__) && defined(__aarch64__)
void ask_processor(Processor& cpu) {
  // HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP2_BF16, which older headers lack.
  cpu.neon_int8 = has_bits(getauxval(AT_HWCAP), 1U << 20);
  cpu.neon_int8_matrices = has_bits(getauxval(AT_HWCAP2), 1U << 13);
  cpu.neon_bf16 = has_bits(getauxval(AT_HWCAP2), 1U << 14);
}
#elif INGOT_HAS_OS && defined(__linux__) && defined(__arm__)
void ask_processor(Processor& cpu) {
  cpu.neon = has_bits(getauxval(AT_HWCAP), 1U << 12);  // HWCAP_NEON.
}
#elif INGOT_HAS_OS && defined(__APPLE__)
bool has_option(const char* name) {
  int value = 0;
  std::size_t bytes = sizeof(value);
  return sysctlbyname(name, &value, &bytes, nullptr, 0) == 0 && value != 0;
}

void ask_processor(Processor& cpu) {
  cpu.neon_int8 = has_option("hw.optional.arm.FEAT_DotProd");
  cpu.neon_int8_matrices = has_option("hw.optional.arm.FEAT_I8MM");
  cpu.neon_bf16 = has_option("hw.optional.arm.FEAT_BF16");
}
#else
void ask_processor(Processor& /*cpu*/) {}
#endif

}  // namespace

Processor find_processor() {
  Processor cpu;
  ask_processor(cpu);
  // The command line may promise more.
#ifdef __ARM_NEON
  cpu.neon = true;
#endif
#ifdef __ARM_FEATURE_DOTPROD
  cpu.neon_int8 = true;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  cpu.neon_int8_matrices = true;
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
  cpu.neon_bf16 = true;
#endif
  return cpu;
}

}  // namespace ingot::INGOT_ABI::os
