// Stops a build with --use_fast_math or its parts, as <ingot/floating_point.h> does -ffast-math.
//
// nvcc defines no macro for them, but its optimizer knows. It leaves the call below in place, and
// the build ends by naming the function that nothing defines.
#ifndef INGOT_CUDA_FAST_MATH_GUARD_H
#define INGOT_CUDA_FAST_MATH_GUARD_H

#ifdef __NVCC__
// nvcc only warns where a kernel calls a constexpr function of the host, and then drops the call.
#pragma nv_diag_error 20013, 20015
#pragma nv_diag_suppress 39  // A model may well divide a float by zero.

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" __device__ int __nvvm_reflect(const char* option);
extern "C" __device__ void
ingot_gives_wrong_results_with_use_fast_math_so_remove_it_for_this_file();

[[gnu::used]] static __global__ void ingot_require_ieee_arithmetic() {
  if (__nvvm_reflect("__CUDA_FTZ") != 0 || __nvvm_reflect("__CUDA_PREC_DIV") == 0 ||
      __nvvm_reflect("__CUDA_PREC_SQRT") == 0) {
    ingot_gives_wrong_results_with_use_fast_math_so_remove_it_for_this_file();
  }
}
#endif

#endif
