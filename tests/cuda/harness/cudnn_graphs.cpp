// cuDNN's graph interface, which here offers no engine.
#include <cudnn.h>

#include "calls.h"
#include "violation.h"

// NOLINTBEGIN(readability-identifier-naming)

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  const auto lock = emulator::enter();
  *descriptor = emulator::create(type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  emulator::destroy<cudnnBackendDescriptorType_t>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t /*name*/,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  const auto lock = emulator::enter();
  emulator::require_object(descriptor);
  for (int64_t k = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && k < count; ++k)
    emulator::require_object(static_cast<const cudnnBackendDescriptor_t*>(values)[k]);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t /*descriptor*/) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t /*descriptor*/,
                                       cudnnBackendAttributeName_t /*name*/,
                                       cudnnBackendAttributeType_t /*type*/, int64_t /*most*/,
                                       int64_t* count, void* /*values*/) {
  *count = 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, cudnnBackendDescriptor_t /*plan*/,
                                  cudnnBackendDescriptor_t /*pack*/) {
  emulator::violation("cuDNN: a graph is run, though no engine was offered");
}

// NOLINTEND(readability-identifier-naming)
