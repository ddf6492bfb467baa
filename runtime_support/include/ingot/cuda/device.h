// What the choice of a kernel depends on.
#ifndef INGOT_CUDA_DEVICE_H
#define INGOT_CUDA_DEVICE_H

#include <ingot/cuda/status.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI::cuda {

struct DeviceFacts {
  int multiprocessors = 0;
  int capability = 0;    ///< As in sm_90.
  int shared_bytes = 0;  ///< The most that one block may have.

  /// With some to spare for what a kernel declares itself.
  bool has_shared_memory(int bytes) const { return bytes + 2048 <= shared_bytes; }
  /// A grid that starts early crowds onto the few multiprocessors that are idle by then. With this
  /// much shared memory, and at least `needed`, none takes more than its share of the blocks.
  int shared_bytes_to_spread(Index blocks, int needed) const {
    const Index share = ceil_div(blocks, multiprocessors);
    if (capability < 90 || share > 2) return needed;
    return static_cast<int>(max(needed, shared_bytes / (share + 1) + 1));
  }
  /// Whether three products in TF32 take less time than one in float32, as on the A100 and H100.
  /// On GPUs for graphics, one takes about as long.
  bool has_fast_tf32() const { return capability == 80 || capability == 90; }
};

inline Error describe_device(int device, DeviceFacts& facts) {
  DeviceFacts found;
  int major = 0, minor = 0;
  const struct {
    cudaDeviceAttr attribute;
    int* value;
  } questions[] = {{cudaDevAttrMultiProcessorCount, &found.multiprocessors},
                   {cudaDevAttrMaxSharedMemoryPerBlockOptin, &found.shared_bytes},
                   {cudaDevAttrComputeCapabilityMajor, &major},
                   {cudaDevAttrComputeCapabilityMinor, &minor}};
  for (const auto& [attribute, value] : questions) {
    const cudaError_t status = cudaDeviceGetAttribute(value, attribute, device);
    if (Error error = check(status, "describe the device")) return error;
  }
  found.capability = 10 * major + minor;
  facts = found;
  return {};
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
