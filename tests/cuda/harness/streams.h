// Streams and their capture. Work runs as late as CUDA allows: when the host waits for it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

namespace emulator {

using Work = std::function<void()>;

struct Capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  std::vector<Work> work;
  bool is_invalidated = false;
};

struct Stream {
  int device = 0;
  bool is_legacy = false;
  /// Whether it and the legacy default stream wait for each other.
  bool is_blocking = true;
  std::optional<Capture> capture;
  std::deque<Work> pending;
  std::size_t finished = 0;
};

cudaStream_t create_stream(bool is_blocking);
/// Null is the current device's legacy default stream.
Stream& stream_of(cudaStream_t handle);

/// Records the work instead if the stream is being captured.
cudaError_t enqueue(Stream& stream, Work work);
/// The same for work that runs on the current device, which must be the stream's.
cudaError_t enqueue_on_device(cudaStream_t handle, Work work);

cudaError_t synchronize(Stream& stream);
void finish_device(int device);

/// Whether using the stream would make it wait for one that is being captured.
bool depends_on_capture(const Stream& stream);

/// For a call that allocates or frees, which the stricter modes of capture forbid.
cudaError_t check_unsafe_call();
/// For cudaDeviceSynchronize, which every mode forbids.
cudaError_t check_device_wait();

}  // namespace emulator
