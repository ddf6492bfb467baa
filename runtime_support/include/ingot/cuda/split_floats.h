// Float32 products on tensor cores, which read only the upper 11 bits of a significand.
//
// With x = x' + x" for those bits and the rest, a b is taken as a' b' + (a' b" + a" b'). That is
// within 2^-19 of it at worst, and within 2^-21 on average.
#ifndef INGOT_CUDA_SPLIT_FLOATS_H
#define INGOT_CUDA_SPLIT_FLOATS_H

#include <ingot/cuda/ptx.h>
#include <math.h>

namespace ingot::INGOT_ABI::cuda {

/// What tensor cores leave out of the float with these bits.
__device__ __forceinline__ unsigned low_part(unsigned bits) {
  return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & 0xffffe000U));
}

/// Four words of the left operand of ptx::multiply_add.
struct SplitFloats {
  unsigned high[4], low[4];

  __device__ __forceinline__ void split() {
#pragma unroll
    for (int i = 0; i < 4; ++i) low[i] = low_part(high[i]);
  }

  /// Adds the products of the high parts to `sums`, and the others to `corrections`.
  __device__ __forceinline__ void multiply_add(float (&sums)[4], float (&corrections)[4],
                                               unsigned b0, unsigned b1) const {
    ptx::multiply_add<float>(corrections, low, b0, b1);
    ptx::multiply_add<float>(sums, high, b0, b1);
    ptx::multiply_add<float>(corrections, high, low_part(b0), low_part(b1));
  }
};

/// The low part of an infinity is NaN. Its high part has already made the sum what it should be.
__device__ __forceinline__ float corrected(float sum, float correction) {
  return fabsf(correction) < INFINITY ? sum + correction : sum;
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
