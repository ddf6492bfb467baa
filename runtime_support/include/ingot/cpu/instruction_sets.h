// The instruction sets, each architecture's from slowest to fastest. Everything else takes them
// from here.
//
// A row has a value for INGOT_TARGET, then a namespace, an enumerator, a name for macros, a header
// of vectors, and whether the os::Processor `cpu` runs the set. Last is whether it is built, unless
// the command line says otherwise.
#ifndef INGOT_CPU_INSTRUCTION_SETS_H
#define INGOT_CPU_INSTRUCTION_SETS_H

#ifdef __x86_64__
#define INGOT_ON_X86_64 1
#else
#define INGOT_ON_X86_64 0
#endif

#ifdef __aarch64__
#define INGOT_ON_AARCH64 1
#else
#define INGOT_ON_AARCH64 0
#endif

// Only GCC lets a part of a file use NEON, and only Linux says whether the CPU has it.
#if defined(__arm__) && (defined(__ARM_NEON) || (defined(__ARM_FP) && __ARM_ARCH >= 7 && \
                                                 defined(__linux__) && !defined(__clang__)))
#define INGOT_ON_ARMV7 1
#else
#define INGOT_ON_ARMV7 0
#endif

#ifdef __wasm__
#define INGOT_ON_WASM 1
#else
#define INGOT_ON_WASM 0
#endif

// An engine takes a module whole or not at all, so WebAssembly has one set or the other.
#ifndef INGOT_WITH_SIMD128
#define INGOT_WITH_SIMD128 INGOT_ON_WASM
#endif
#if !defined(INGOT_WITH_PORTABLE) && INGOT_WITH_SIMD128
#define INGOT_WITH_PORTABLE 0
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

#define INGOT_ISA_AVX2 3
#define INGOT_ISA_3(ROW, x) ROW(x, avx2, kAvx2, AVX2, "ingot/cpu/simd/avx2.h", cpu.avx2)
#ifndef INGOT_WITH_AVX2
#define INGOT_WITH_AVX2 INGOT_ON_X86_64
#endif

#define INGOT_ISA_AVX512 4
#define INGOT_ISA_4(ROW, x) ROW(x, avx512, kAvx512, AVX512, "ingot/cpu/simd/avx512.h", cpu.avx512)
#ifndef INGOT_WITH_AVX512
#define INGOT_WITH_AVX512 INGOT_ON_X86_64
#endif

#define INGOT_ISA_NEON32 5
#define INGOT_ISA_5(ROW, x) \
  ROW(x, neon32, kNeon32, NEON32, "ingot/cpu/simd/neon32.h", INGOT_ON_ARMV7&& cpu.neon)
#ifndef INGOT_WITH_NEON32
#define INGOT_WITH_NEON32 INGOT_ON_ARMV7
#endif

#define INGOT_ISA_SIMD128 6
#define INGOT_ISA_6(ROW, x) \
  ROW(x, simd128, kSimd128, SIMD128, "ingot/cpu/simd/simd128.h", INGOT_WITH_SIMD128)

// The preprocessor has no loops, so the number of rows is fixed. These are free.
#define INGOT_ISA_7(ROW, x)
#define INGOT_ISA_8(ROW, x)

// clang-format off
#define INGOT_EACH_ISA(ROW, x) \
  INGOT_ISA_1(ROW, x) INGOT_ISA_2(ROW, x) INGOT_ISA_3(ROW, x) INGOT_ISA_4(ROW, x) \
  INGOT_ISA_5(ROW, x) INGOT_ISA_6(ROW, x) INGOT_ISA_7(ROW, x) INGOT_ISA_8(ROW, x)
// clang-format on

#endif
