// Turns the statuses of the CUDA runtime into errors.
#ifndef INGOT_CUDA_STATUS_H
#define INGOT_CUDA_STATUS_H

#include <cuda_runtime.h>
#include <ingot/result.h>

namespace ingot::INGOT_ABI::cuda {

/// The runtime also keeps each failure for the thread's next cudaGetLastError, which would blame
/// whatever the application does next. This clears it, unless it has ruined the context.
inline void clear_last_error() { static_cast<void>(cudaGetLastError()); }

__attribute__((cold)) inline Error explain(cudaError_t status, const char* action) {
  constexpr ErrorCode kCode = ErrorCode::kDevice;
  clear_last_error();
  switch (status) {
    case cudaErrorNoDevice:
      return Error::make(kCode, "there is no CUDA device");
    case cudaErrorInsufficientDriver:  // Also when there is no driver at all.
    case cudaErrorStubLibrary:
      return Error::make(kCode, "there is no NVIDIA driver, or it is too old for CUDA %d",
                         CUDART_VERSION / 1000);
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
      return Error::make(kCode,
                         "the model was not built for this GPU: add its compute capability to "
                         "CMAKE_CUDA_ARCHITECTURES, or to nvcc's -arch");
    default:
      return Error::make(status == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory : kCode,
                         "CUDA cannot %s: %s", action, cudaGetErrorString(status));
  }
}

/// `action` completes "CUDA cannot ".
inline Error check(cudaError_t status, const char* action) {
  return status == cudaSuccess ? Error() : explain(status, action);
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
