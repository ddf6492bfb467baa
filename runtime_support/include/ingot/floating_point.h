// Requires IEEE arithmetic of the file that includes this. Models rely on NaN, on infinities and on
// sums that round where they are written. A model's header does not include it.
#ifndef INGOT_FLOATING_POINT_H
#define INGOT_FLOATING_POINT_H

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error \
    "-ffast-math, -Ofast and their parts give wrong results: add -O2 -fno-fast-math for this file"
#endif

// The x87 keeps more digits than a float has, and rounds whenever it runs out of registers.
#if __FLT_EVAL_METHOD__ == 2 || __FLT_EVAL_METHOD__ < 0
#error "the x87's arithmetic gives wrong results: add -msse2 -mfpmath=sse for this file"
#endif

// Clang has no macros for the other parts of -ffast-math, but it can turn them off. Only x86-64,
// and 64-bit Arm from version 16, have the pragma for all of them.
#ifdef __clang__
#if defined(__x86_64__) || (defined(__aarch64__) && __clang_major__ >= 16)
#pragma float_control(precise, on)
#else
#pragma clang fp reassociate(off)
#endif
#endif

// Between these, a product is rounded before anything is added to it, as it is between two of
// PyTorch's operators. The library's own sums of products may still fuse the two.
#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diag_suppress 1675  // nvcc passes these pragmas on to the host compiler, but warns.
#endif
#ifdef __clang__
#define INGOT_BEGIN_EXACT_ROUNDING _Pragma("clang fp contract(off)")
#define INGOT_END_EXACT_ROUNDING _Pragma("clang fp contract(on)")
#else
#define INGOT_BEGIN_EXACT_ROUNDING \
  _Pragma("GCC push_options") _Pragma("GCC optimize(\"fp-contract=off\")")
#define INGOT_END_EXACT_ROUNDING _Pragma("GCC pop_options")
#endif

#endif
