// What the header of a model for CUDA needs. It builds without CUDA's headers.
#ifndef INGOT_CUDA_RUNNER_H
#define INGOT_CUDA_RUNNER_H

#include <ingot/cuda/owned.h>
#include <ingot/interrupt.h>
#include <ingot/memory.h>
#include <ingot/result.h>

#include <cstddef>
#include <cstdint>

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to this.

namespace ingot::INGOT_ABI::cuda {

class Queue;
class RunnerStorage;

/// Of every tensor that a kernel is given, and so of every block of device memory, in bytes.
/// cudaMalloc aligns to this.
constexpr Index kDeviceAlignment = 256;

struct RunnerOptions {
  /// A cudaStream_t of the weights' device, which must outlive the runner. Null is the default one.
  CUstream_st* stream = nullptr;
  /// Each call waits for its work, and returns views of host memory.
  bool host_outputs = false;
  /// Lets matrix products and convolutions round float32 operands to 10 bits of mantissa.
  bool allow_tf32 = false;
  /// How many CUDA Graphs to keep, one for each shape. With zero, kernels are launched one by one.
  int max_graphs = 16;
  /// Decides all the random numbers that the model draws.
  std::uint64_t seed = 0;
};

struct MemorySizes : ingot::MemorySizes {
  Index input_bytes = 0;  ///< For a runner's copies of the inputs.
};

/// The data of a weights file, on a device.
struct DeviceWeights {
  Owned<void*> owner;
  const std::byte* address = nullptr;
  int device = 0;

  const std::byte* data() const { return owner ? address : nullptr; }
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
