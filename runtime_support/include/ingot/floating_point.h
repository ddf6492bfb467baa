// Requires IEEE arithmetic of the file that includes this. Models rely on NaN, on infinities and on
// sums that round where they are written. A model's header does not include it.
#ifndef INGOT_FLOATING_POINT_H
#define INGOT_FLOATING_POINT_H

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error \
    "-ffast-math, -Ofast and their parts give wrong results: add -O2 -fno-fast-math for this file"
#endif

// Clang has no macros for the other parts of -ffast-math, but it can turn them off. Before version
// 16, only x86 has the pragma for all of them.
#ifdef __clang__
#if defined(__x86_64__) || __clang_major__ >= 16
#pragma float_control(precise, on)
#else
#pragma clang fp reassociate(off)
#endif
#endif

#endif
