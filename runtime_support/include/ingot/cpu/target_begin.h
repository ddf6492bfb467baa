// Opens a region compiled for the instruction set INGOT_TARGET; target_end.h closes it. Inside,
// namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE holds that set's vectors, math and kernels.
//
// There is no include guard: a file enters one region for each set, once, after prelude.h.
#ifndef INGOT_CPU_PRELUDE_H
#error "include <ingot/cpu/prelude.h> first"
#endif

#include INGOT_TARGET_HEADER

// Each of these builds on the one before.
#include <ingot/cpu/simd/vector.h>
//
#include <ingot/cpu/simd/bytes.h>
#include <ingot/cpu/simd/conversions.h>
#include <ingot/cpu/simd/float64.h>
#include <ingot/cpu/simd/halves.h>
#include <ingot/cpu/simd/math.h>
#include <ingot/cpu/simd/transpose.h>
//
#include <ingot/cpu/simd/float64_math.h>
//
#include <ingot/cpu/kernels.h>
