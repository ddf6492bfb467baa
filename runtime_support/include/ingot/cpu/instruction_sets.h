// The instruction sets, from slowest to fastest. Everything else takes them from here.
//
// A row has a value for INGOT_TARGET, then a namespace, an enumerator, a name for macros, a header
// of vectors, and whether the CPU in hand runs the set. Last is whether it is built, unless the
// command line says otherwise.
#ifndef INGOT_CPU_INSTRUCTION_SETS_H
#define INGOT_CPU_INSTRUCTION_SETS_H

#ifdef __x86_64__
#define INGOT_ON_X86_64 1
// This also checks that the operating system saves the wide registers.
#define INGOT_X86_HAS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))
#else
#define INGOT_ON_X86_64 0
#define INGOT_X86_HAS(feature) false
#endif

#ifdef __aarch64__
#define INGOT_ON_AARCH64 1
#else
#define INGOT_ON_AARCH64 0
#endif

#define INGOT_ISA_PORTABLE 1
#define INGOT_ISA_1(ROW, x) ROW(x, portable, kPortable, PORTABLE, "ingot/cpu/simd/portable.h", true)
#ifndef INGOT_WITH_PORTABLE
#define INGOT_WITH_PORTABLE 1
#endif

#define INGOT_ISA_NEON 2
#define INGOT_ISA_2(ROW, x) ROW(x, neon, kNeon, NEON, "ingot/cpu/simd/neon.h", INGOT_ON_AARCH64)
#ifndef INGOT_WITH_NEON
#define INGOT_WITH_NEON INGOT_ON_AARCH64
#endif

// Every CPU with these has F16C too, which older compilers cannot ask about.
#define INGOT_ISA_AVX2 3
#define INGOT_ISA_3(ROW, x) \
  ROW(x, avx2, kAvx2, AVX2, "ingot/cpu/simd/avx2.h", INGOT_X86_HAS("avx2") && INGOT_X86_HAS("fma"))
#ifndef INGOT_WITH_AVX2
#define INGOT_WITH_AVX2 INGOT_ON_X86_64
#endif

#define INGOT_ISA_AVX512 4
#define INGOT_ISA_4(ROW, x)                                                        \
  ROW(x, avx512, kAvx512, AVX512, "ingot/cpu/simd/avx512.h",                       \
      INGOT_X86_HAS("avx2") && INGOT_X86_HAS("fma") && INGOT_X86_HAS("avx512f") && \
          INGOT_X86_HAS("avx512vl") && INGOT_X86_HAS("avx512bw") && INGOT_X86_HAS("avx512dq"))
#ifndef INGOT_WITH_AVX512
#define INGOT_WITH_AVX512 INGOT_ON_X86_64
#endif

// The preprocessor has no loops, so the number of rows is fixed. These are free.
#define INGOT_ISA_5(ROW, x)
#define INGOT_ISA_6(ROW, x)
#define INGOT_ISA_7(ROW, x)
#define INGOT_ISA_8(ROW, x)

// clang-format off
#define INGOT_EACH_ISA(ROW, x) \
  INGOT_ISA_1(ROW, x) INGOT_ISA_2(ROW, x) INGOT_ISA_3(ROW, x) INGOT_ISA_4(ROW, x) \
  INGOT_ISA_5(ROW, x) INGOT_ISA_6(ROW, x) INGOT_ISA_7(ROW, x) INGOT_ISA_8(ROW, x)
// clang-format on

#endif
