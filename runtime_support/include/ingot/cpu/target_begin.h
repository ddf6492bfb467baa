// Opens a region compiled for the instruction set INGOT_TARGET; target_end.h closes it. Inside,
// namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE holds that set's vectors, math and kernels.
//
// There is no include guard: a file enters one region for each set, once, after prelude.h.
#ifndef INGOT_CPU_PRELUDE_H
#error "include <ingot/cpu/prelude.h> first"
#endif

#if INGOT_TARGET == INGOT_ISA_PORTABLE
#define INGOT_TARGET_NAMESPACE portable
#include <ingot/cpu/simd/portable.h>

#elif INGOT_TARGET == INGOT_ISA_NEON
#define INGOT_TARGET_NAMESPACE neon
#include <ingot/cpu/simd/neon.h>

#elif INGOT_TARGET == INGOT_ISA_AVX2
#define INGOT_TARGET_NAMESPACE avx2
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif
#include <ingot/cpu/simd/avx2.h>

#elif INGOT_TARGET == INGOT_ISA_AVX512
#define INGOT_TARGET_NAMESPACE avx512
#ifdef __clang__
#pragma clang attribute push(                                                    \
    __attribute__((target("avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq"))), \
    apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq")
#endif
#include <ingot/cpu/simd/avx512.h>

#else
#error "define INGOT_TARGET as one of the INGOT_ISA_ values"
#endif

// Each of these builds on the one before.
#include <ingot/cpu/simd/vector.h>
//
#include <ingot/cpu/simd/bytes.h>
#include <ingot/cpu/simd/math.h>
//
#include <ingot/cpu/kernels.h>
