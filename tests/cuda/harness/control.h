// What a test may ask of the emulated device. docs/cuda-testing.md describes the harness.
#pragma once

#include <cstddef>

namespace emulator {

/// The exit status of a program that did what a GPU would not forgive.
constexpr int kViolationStatus = 86;

struct Counters {
  /// Of CUDA, cuBLASLt and cuDNN functions that return a status, bar those that release something.
  long calls = 0;
  long allocations = 0;       ///< Of device memory and pinned host memory.
  long synchronizations = 0;  ///< Calls that wait for the device.
  long captures = 0;
  long graph_launches = 0;
  long kernel_launches = 0;  ///< Replays by a graph do not count.
  long tf32_calls = 0;       ///< Products and convolutions that were allowed to round to TF32.
  /// Allocations, streams, events, graphs, handles and descriptors that have not been released.
  long live_objects = 0;
  std::size_t device_bytes = 0;
  unsigned devices_with_contexts = 0;  ///< A bit for each that was selected, initialized or used.
};

struct Settings {
  int devices = 1;  ///< CUDA_HARNESS_DEVICES
  /// For all devices together. CUDA_HARNESS_MEMORY
  std::size_t memory_bytes = std::size_t{16} << 30;
  /// The call that brings Counters::calls to this number fails. CUDA_HARNESS_FAILING_CALL
  long failing_call = 0;
  /// Whether the libraries' heuristics find anything. CUDA_HARNESS_ALGORITHMS
  bool has_algorithms = true;
  int capability = 90;  ///< CUDA_HARNESS_CAPABILITY
  /// So few that small problems take the paths that large ones take on a GPU.
  /// CUDA_HARNESS_MULTIPROCESSORS
  int multiprocessors = 4;
};

Counters& counters();
/// The environment variables named above give the first values.
Settings& settings();

}  // namespace emulator
