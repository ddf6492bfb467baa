// The instruction sets that code is built for, and the choice among them at run time.
#ifndef INGOT_CPU_ISA_H
#define INGOT_CPU_ISA_H

#include <ingot/version.h>

// The values of INGOT_TARGET; see target_begin.h.
#define INGOT_ISA_PORTABLE 1
#define INGOT_ISA_NEON 2
#define INGOT_ISA_AVX2 3
#define INGOT_ISA_AVX512 4

// Which of them to build: all that the architecture has, unless the command line says otherwise.
#ifndef INGOT_WITH_PORTABLE
#define INGOT_WITH_PORTABLE 1
#endif

#ifndef INGOT_WITH_NEON
#ifdef __aarch64__
#define INGOT_WITH_NEON 1
#else
#define INGOT_WITH_NEON 0
#endif
#endif

#ifndef INGOT_WITH_AVX2
#ifdef __x86_64__
#define INGOT_WITH_AVX2 1
#else
#define INGOT_WITH_AVX2 0
#endif
#endif

#ifndef INGOT_WITH_AVX512
#ifdef __x86_64__
#define INGOT_WITH_AVX512 1
#else
#define INGOT_WITH_AVX512 0
#endif
#endif

#if INGOT_WITH_AVX512
#define INGOT_TRY_AVX512(isa, name) (isa) >= ::ingot::Isa::kAvx512 ? ::ingot::avx512::name:
#else
#define INGOT_TRY_AVX512(isa, name)
#endif

#if INGOT_WITH_AVX2
#define INGOT_TRY_AVX2_OR_NEON(isa, name) (isa) >= ::ingot::Isa::kAvx2 ? ::ingot::avx2::name:
#elif INGOT_WITH_NEON
#define INGOT_TRY_AVX2_OR_NEON(isa, name) (isa) >= ::ingot::Isa::kNeon ? ::ingot::neon::name:
#else
#define INGOT_TRY_AVX2_OR_NEON(isa, name)
#endif

#if INGOT_WITH_PORTABLE
#define INGOT_SLOWEST_ISA portable
#elif INGOT_WITH_NEON
#define INGOT_SLOWEST_ISA neon
#elif INGOT_WITH_AVX2
#define INGOT_SLOWEST_ISA avx2
#else
#define INGOT_SLOWEST_ISA avx512
#endif

/// The `name` in the namespace of the fastest instruction set, up to `isa`, that is built.
#define INGOT_FOR_ISA(isa, name) \
  (INGOT_TRY_AVX512(isa, name) INGOT_TRY_AVX2_OR_NEON(isa, name)::ingot::INGOT_SLOWEST_ISA::name)

namespace ingot::INGOT_ABI {

/// From slowest to fastest. kAvx2 includes FMA and F16C; kAvx512 adds the F, VL, BW and DQ subsets.
enum class Isa { kPortable, kNeon, kAvx2, kAvx512 };

/// The fastest set that this CPU and its operating system run. The environment variable INGOT_ISA,
/// read on the first call, caps it if it holds one of the names below.
Isa best_isa();

/// "portable", "neon", "avx2" or "avx512".
const char* isa_name(Isa isa);

}  // namespace ingot::INGOT_ABI

#endif
