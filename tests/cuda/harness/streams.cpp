#include "streams.h"

#include <algorithm>

#include "calls.h"
#include "memory.h"

namespace emulator {
namespace {

/// Destroyed streams stay, since their work goes on.
std::deque<Stream>& streams() {
  static auto* const streams = new std::deque<Stream>();
  return *streams;
}

void run_until(Stream& stream, std::size_t count) {
  while (stream.finished < count) {
    const Work work = std::move(stream.pending.front());
    stream.pending.pop_front();
    work();
    ++stream.finished;
  }
}

bool waits_for(const Stream& stream, const Stream& other) {
  return stream.device == other.device && stream.is_legacy != other.is_legacy &&
         stream.is_blocking && other.is_blocking;
}

void follow_others(Stream& stream) {
  for (Stream& other : streams()) {
    if (!waits_for(stream, other) || other.pending.empty()) continue;
    const std::size_t count = other.finished + other.pending.size();
    stream.pending.emplace_back([&other, count] { run_until(other, count); });
  }
}

void finish(Stream& stream) {
  if (stream.pending.empty()) return;
  const OpenDeviceMemory open;
  run_until(stream, stream.finished + stream.pending.size());
}

/// Says whether any capture was chosen.
template <typename Choice>
bool invalidate_captures(Choice is_chosen) {
  bool is_any = false;
  for (Stream& stream : streams()) {
    if (stream.capture && is_chosen(stream)) is_any = stream.capture->is_invalidated = true;
  }
  return is_any;
}

bool invalidate_captures_before(const Stream& stream) {
  return invalidate_captures(
      [&](const Stream& other) { return stream.is_legacy && waits_for(stream, other); });
}

}  // namespace

cudaStream_t create_stream(bool is_blocking) {
  Stream& stream = streams().emplace_back();
  stream.device = current_device();
  stream.is_blocking = is_blocking;
  add_object(&stream);
  return reinterpret_cast<cudaStream_t>(&stream);
}

Stream& stream_of(cudaStream_t handle) {
  if (handle != nullptr && handle != cudaStreamLegacy) return object_of<Stream>(handle);
  for (Stream& stream : streams()) {
    if (stream.is_legacy && stream.device == current_device()) return stream;
  }
  Stream& stream = streams().emplace_back();
  stream.device = current_device();
  stream.is_legacy = true;
  return stream;
}

cudaError_t enqueue(Stream& stream, Work work) {
  if (stream.capture) {
    stream.capture->work.push_back(std::move(work));
    return stream.capture->is_invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  }
  if (invalidate_captures_before(stream)) return cudaErrorStreamCaptureImplicit;
  follow_others(stream);
  stream.pending.push_back(std::move(work));
  return cudaSuccess;
}

cudaError_t enqueue_on_device(cudaStream_t handle, Work work) {
  Stream& stream = stream_of(handle);
  if (stream.device != current_device()) return cudaErrorInvalidResourceHandle;
  return enqueue(stream, std::move(work));
}

cudaError_t synchronize(Stream& stream) {
  ++counters().synchronizations;
  if (invalidate_captures([&](const Stream& other) { return &other == &stream; })) {
    return cudaErrorStreamCaptureUnsupported;
  }
  if (invalidate_captures_before(stream)) return cudaErrorStreamCaptureImplicit;
  if (stream.is_legacy) follow_others(stream);
  finish(stream);
  return cudaSuccess;
}

void finish_device(int device) {
  ++counters().synchronizations;
  // The youngest first, which is the order least likely to hide a missing dependency.
  for (auto stream = streams().rbegin(); stream != streams().rend(); ++stream) {
    if (stream->device == device) finish(*stream);
  }
}

cudaError_t check_device_wait() {
  const bool is_any =
      invalidate_captures([](const Stream& stream) { return stream.device == current_device(); });
  return is_any ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

bool depends_on_capture(const Stream& stream) {
  return stream.is_legacy && std::ranges::any_of(streams(), [&](const Stream& other) {
           return other.capture && waits_for(stream, other);
         });
}

cudaError_t check_unsafe_call() {
  const bool is_forbidden = invalidate_captures([](const Stream& stream) {
    const Capture& capture = *stream.capture;
    return capture.mode == cudaStreamCaptureModeGlobal ||
           (capture.mode == cudaStreamCaptureModeThreadLocal &&
            capture.thread == std::this_thread::get_id());
  });
  return is_forbidden ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

}  // namespace emulator
