// Checks the pointers that a caller passes, and runs a call in device memory of the caller's.
#ifndef INGOT_CUDA_CALLER_MEMORY_H
#define INGOT_CUDA_CALLER_MEMORY_H

#include <ingot/cuda/frame.h>
#include <ingot/cuda/weights.h>

#include <cinttypes>
#include <utility>

namespace ingot::INGOT_ABI::cuda {

/// The kind of memory at `data`. That of another device is an error with `code`.
inline Result<cudaMemoryType> locate(const char* name, const void* data, const Queue& queue,
                                     ErrorCode code) {
  // Since CUDA 11 this succeeds for ordinary host memory too, which it calls unregistered.
  cudaPointerAttributes attributes = {};
  if (Error error = check(cudaPointerGetAttributes(&attributes, data), "locate a pointer")) {
    return error;
  }
  if (attributes.type != cudaMemoryTypeDevice || attributes.device == queue.device()) {
    return attributes.type;
  }
  return Error::make(code, "%s: the data is on device %d, but the model runs on device %d", name,
                     attributes.device, queue.device());
}

/// Refuses memory that kernels cannot work in directly.
inline Error check_device_memory(const char* name, MemoryBlock used, const Queue& queue,
                                 ErrorCode code) {
  if (used.bytes == 0) return {};
  const Result<cudaMemoryType> type = locate(name, used.data, queue, code);
  if (!type) return type.error();
  if (*type != cudaMemoryTypeDevice && *type != cudaMemoryTypeManaged) {
    return Error::make(code, "%s: the data must be in device memory", name);
  }
  if (is_aligned(used.data, kDeviceAlignment)) return {};
  return Error::make(code, "%s: the data is not aligned to %" PRId64 " bytes", name,
                     kDeviceAlignment);
}

inline Error initialize_state(const StateLayout& layout, const DeviceWeights& weights,
                              MemoryBlock state, Queue& queue, std::uint64_t seed) {
  if (Error error = check_weights(weights.data(), weights.device, queue)) return error;
  if (Error error = check_block("state", state, layout.bytes)) return error;
  return queue.enter([&]() -> Error {
    const MemoryBlock used = {state.data, layout.bytes};
    if (Error error = check_device_memory("state", used, queue, ErrorCode::kInvalidMemory)) {
      return error;
    }
    auto* first = static_cast<std::byte*>(state.data);
    return enqueue_first_state(layout, weights.data(), first, queue, seed);
  });
}

inline Error check_device_memory(const Frame& call, const Memory& memory, Index state_bytes,
                                 Queue& queue) {
  const std::pair<const char*, MemoryBlock> blocks[] = {
      {"state", {memory.state.data, state_bytes}},
      {"workspace", {memory.workspace.data, call.sizes.arena_bytes}},
      {"outputs", {memory.outputs.data, call.sizes.output_bytes}}};
  for (const auto& [name, used] : blocks) {
    if (Error error = check_device_memory(name, used, queue, ErrorCode::kInvalidMemory)) {
      return error;
    }
  }
  for (const Input& input : call.inputs) {
    if (Error error =
            check_device_memory(input.name, input.block(), queue, ErrorCode::kInvalidInput)) {
      return error;
    }
  }
  for (int slot = 0; slot < min(call.heap_slots, queue.heap().size()); ++slot) {
    if (const Input* input = call.inputs.find_overlap(queue.heap()[slot].device.block())) {
      return Error::make(ErrorCode::kInvalidMemory, "%s overlaps the queue's heap", input->name);
    }
  }
  return {};
}

/// Enqueues the steps one by one, on the inputs where they lie.
inline Error run_in_place(Frame& call, Steps steps, const DeviceWeights& weights,
                          const Memory& memory, Index state_bytes, Queue& queue) {
  if (Error error = check_weights(weights.data(), weights.device, queue)) return error;
  // Sizes and overlaps are checked as on the CPU, but the heap is the queue's.
  const int heap_slots = std::exchange(call.heap_slots, 0);
  StateLayout state;  // Without an identity, since reading that would wait for the device.
  state.bytes = state_bytes;
  if (Error error = call.attach(weights.data(), memory, state, nullptr)) return error;
  call.heap_slots = heap_slots;
  return queue.enter([&]() -> Error {
    if (Error error = check_device_memory(call, memory, state_bytes, queue)) return error;
    if (Error error = steps.can_capture ? Error() : queue.refuse_to_wait_if_captured()) {
      return error;
    }
    call.use(queue, weights.data(), memory);
    steps.enqueue(call);
    return call.failure();
  });
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
