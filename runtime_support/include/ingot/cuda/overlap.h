// Lets a kernel start while the one before it is still running, which hides the time that a launch
// takes. Every kernel that a Frame launches has to call `await_inputs`.
#ifndef INGOT_CUDA_OVERLAP_H
#define INGOT_CUDA_OVERLAP_H

#include <ingot/cuda/ptx.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI::cuda {

constexpr int kCacheLineBytes = 128;

/// Returns when all earlier kernels have ended. Until then a kernel may only prefetch.
__device__ __forceinline__ void await_inputs() {
  ptx::wait_for_earlier_grid();
  ptx::let_next_grid_start();
}

/// The grid's threads together fetch the elements into the cache that they share.
template <typename T>
__device__ __forceinline__ void prefetch(const T* data, int count) {
  constexpr unsigned kLine = kCacheLineBytes / sizeof(T);
  const unsigned lines = (count + kLine - 1) / kLine;
  for (unsigned line = threadIdx.x * gridDim.x + blockIdx.x; line < lines;
       line += gridDim.x * blockDim.x) {
    ptx::prefetch_to_l2(data + line * kLine);
  }
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
