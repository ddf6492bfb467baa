// Asks the CPU for its dot-product instructions, and who made it.
#include <ingot/cpu/dot_products.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ingot::INGOT_ABI {
namespace {

#ifdef __x86_64__
struct CpuFeatures {
  unsigned eax = 7, ebx = 0, ecx = 0, edx = 0;

  /// Every CPU with AVX2 has this leaf. Older compilers have no builtin for AVX-VNNI.
  explicit CpuFeatures(unsigned subleaf) : ecx(subleaf) {
    __asm__("cpuid" : "+a"(eax), "=b"(ebx), "+c"(ecx), "=d"(edx));
  }
};
#endif

struct DotProducts {
  bool avx2_int8 = false, avx512_int8 = false, avx512_bf16 = false;
  bool neon_int8 = false, neon_int8_matrices = false, neon_bf16 = false;
  std::atomic<bool> allowed{true}, pairs{false};

  DotProducts() {
#ifdef __x86_64__
    const CpuFeatures first(0);
    const unsigned second = first.eax >= 1 ? CpuFeatures(1).eax : 0;
    avx512_int8 = (first.ecx >> 11 & 1) != 0;
    avx2_int8 = (second >> 4 & 1) != 0;
    __builtin_cpu_init();
    pairs = __builtin_cpu_is("amd");
    // Intel issues one of these in two cycles, against four FMAs.
    avx512_bf16 = (second >> 5 & 1) != 0 && __builtin_cpu_is("amd");
#elif defined(__aarch64__) && defined(__linux__)
    neon_int8 = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    // HWCAP2_I8MM and HWCAP2_BF16, which older headers lack.
    neon_int8_matrices = (getauxval(AT_HWCAP2) >> 13 & 1) != 0;
    neon_bf16 = (getauxval(AT_HWCAP2) >> 14 & 1) != 0;
#endif
#ifdef __ARM_FEATURE_DOTPROD
    neon_int8 = true;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
    neon_int8_matrices = true;
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
    neon_bf16 = true;
#endif
    const char* setting = std::getenv("INGOT_DOT_PRODUCTS");
    allowed = setting == nullptr || std::strcmp(setting, "0") != 0;
    if (const char* choice = std::getenv("INGOT_PAIRED_PRODUCTS"))
      pairs = std::strcmp(choice, "0") != 0;
  }
};

DotProducts& dot_products() {
  static DotProducts found;
  return found;
}

}  // namespace

bool uses_int8_dot_products(Isa isa) {
  const DotProducts& cpu = dot_products();
  return cpu.allowed &&
         ((isa == Isa::kAvx512 && cpu.avx512_int8) || (isa == Isa::kAvx2 && cpu.avx2_int8) ||
          (isa == Isa::kNeon && cpu.neon_int8));
}

bool uses_bf16_dot_products(Isa isa) {
  const DotProducts& cpu = dot_products();
  return cpu.allowed &&
         ((isa == Isa::kAvx512 && cpu.avx512_bf16) || (isa == Isa::kNeon && cpu.neon_bf16));
}

bool uses_int8_matrix_products(Isa isa) {
  return isa == Isa::kNeon && uses_int8_dot_products(isa) && dot_products().neon_int8_matrices;
}

bool uses_paired_products() { return dot_products().pairs; }

void allow_dot_products(bool allowed) { dot_products().allowed = allowed; }
void use_paired_products(bool used) { dot_products().pairs = used; }

}  // namespace ingot::INGOT_ABI
