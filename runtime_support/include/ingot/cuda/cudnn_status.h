// cuDNN's names for types, and its statuses as errors.
#ifndef INGOT_CUDA_CUDNN_STATUS_H
#define INGOT_CUDA_CUDNN_STATUS_H

#include <cudnn.h>
#include <ingot/cuda/status.h>
#include <ingot/scalar.h>

#include <type_traits>

#if CUDNN_MAJOR < 9
#error "this model needs cuDNN 9 or later"
#endif

namespace ingot::INGOT_ABI::cuda {

template <typename T>
constexpr cudnnDataType_t kCudnnType = std::is_same_v<T, Half>       ? CUDNN_DATA_HALF
                                       : std::is_same_v<T, BFloat16> ? CUDNN_DATA_BFLOAT16
                                       : std::is_same_v<T, double>   ? CUDNN_DATA_DOUBLE
                                                                     : CUDNN_DATA_FLOAT;

inline Error check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  clear_last_error();
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  return Error::make(lacks_memory ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
                     "cuDNN cannot %s: %s", action, cudnnGetErrorString(status));
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
