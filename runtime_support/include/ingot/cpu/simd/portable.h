// The vector primitives in plain vector extensions, for any CPU. Part of target_begin.h.
//
// Each instruction set has a file with these names and those of by_lanes.h, on which vector.h
// builds the rest.

// Tests set 16 to run the lane count and tile shapes of AVX-512 on a CPU that lacks it.
#ifndef INGOT_PORTABLE_LANES
#define INGOT_PORTABLE_LANES 4
#endif

namespace ingot::INGOT_ABI::portable {

constexpr Index kLanes = INGOT_PORTABLE_LANES;
constexpr int kVectorRegisters = kLanes == 16 ? 32 : 16;

using Vec = float __attribute__((vector_size(kLanes * 4)));

/// What comparing vectors gives: each lane is all ones or all zeros.
using Mask = std::int32_t __attribute__((vector_size(kLanes * 4)));

/// a * b + c, rounded once wherever the instruction set can.
INGOT_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }

/// Keeps the compiler from moving the computation of `x` past the next one that is pinned. Left to
/// itself, GCC reorders a full register tile until it spills.
INGOT_INLINE Vec pin(Vec x) { return x; }

/// A pinned fma that leaves the sum in its register, where GCC would pass it from one to the next.
INGOT_INLINE Vec pinned_fma(Vec a, Vec b, Vec sum) { return fma(a, b, sum); }

}  // namespace ingot::INGOT_ABI::portable

namespace ingot::INGOT_ABI::portable::float64 {

/// A register of the same size, with half the lanes.
using Vec = double __attribute__((vector_size(kLanes * 4)));

}  // namespace ingot::INGOT_ABI::portable::float64

#include <ingot/cpu/simd/by_lanes.h>
