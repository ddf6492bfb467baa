// What the steps of one call share on CUDA. Only generated code uses this.
#ifndef INGOT_CUDA_FRAME_H
#define INGOT_CUDA_FRAME_H

#include <ingot/cuda/fast_math_guard.h>
#include <ingot/cuda/overlap.h>
#include <ingot/cuda/queue.h>
#include <ingot/frame.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ingot::INGOT_ABI::cuda {

struct Grid {
  Index blocks;
  int threads;
  int shared_bytes = 0;
  /// Whether the kernel strides over its grid, which may then have fewer blocks.
  bool strides = true;
};

/// Far more blocks than run at once, and few enough that a thread's number fits 31 bits.
constexpr Index kMaxBlocks = Index{1} << 20;

/// How a kernel reports something that eager PyTorch raises for.
struct KernelContext {
  FaultRecord* record;
  const char* origin;

  /// The host cannot read a device literal, so the first thread to fault copies the text.
  /// `own_origin` is given if it is not the step's.
  __device__ void raise(const char* cause, const char* own_origin = nullptr) const {
    atomicCAS(&record->has_call_failed, 0, 1);
    if (atomicCAS(&record->is_raised, 0, 1) != 0) return;
    record->origin = own_origin == nullptr ? origin : nullptr;
    const std::size_t length = append(cause, 0);
    if (own_origin != nullptr && *own_origin != '\0') append(own_origin, append(", in ", length));
  }

  /// The record was cleared, so its text ends in a zero.
  __device__ std::size_t append(const char* text, std::size_t length) const {
    while (length + 1 < sizeof(record->cause) && *text != '\0') record->cause[length++] = *text++;
    return length;
  }
};

class Frame;

/// The work of one method.
struct Steps {
  void (*enqueue)(Frame& call);
  /// Whether they never wait for the device, and so enqueue the same work for the same shapes.
  bool can_capture;
};

template <typename Call, void (*kEnqueue)(Call&)>
constexpr Steps steps_of(bool can_capture) {
  return {[](Frame& call) { kEnqueue(static_cast<Call&>(call)); }, can_capture};
}

/// Reads elements of device memory, each after waiting for the stream.
template <typename T>
struct HostReader {
  Frame* frame;
  const T* data;

  T operator[](Index index) const;
};

/// Each method derives a frame of its own, which adds its symbolic sizes. Its addresses are on the
/// device. The first failure sticks, and nothing is enqueued after it.
class Frame : public ingot::Frame {
 public:
  /// What a runner needs for this call.
  MemorySizes memory_sizes() const {
    MemorySizes all = {sizes};
    for (const Input& tensor : inputs) {
      // Several inputs of the largest valid size must not overflow the sum.
      constexpr Index kBeyondAnyDevice = Index{1} << 48;
      all.input_bytes += round_up(min(tensor.bytes, kBeyondAnyDevice), kDeviceAlignment);
    }
    return all;
  }

  /// Works on `queue`, in memory that is known to be right.
  void use(Queue& queue, const std::byte* weights, const Memory& memory) {
    ingot::Frame::use(weights, memory, nullptr);
    context = Context(nullptr, nullptr);  // Steps on the host cannot use the device's scratch.
    queue_ = &queue;
    stream_ = queue.stream();
    std::vector<HeapSlot>& slots = queue.heap();
    if (static_cast<int>(slots.size()) < heap_slots) slots.resize(heap_slots);
    for (HeapSlot& slot : slots) slot.used_bytes = 0;
  }

  /// From now on `output` and `heap` give the host's copies.
  void use_host_outputs(MemoryBlock outputs) {
    Memory memory;
    memory.outputs = outputs;
    ingot::Frame::use(nullptr, memory, nullptr);
    has_host_outputs_ = true;
  }

  /// Enqueues on `stream` instead of the queue's. A failure is returned instead of sticking.
  Error enqueue_on(cudaStream_t stream, Steps steps, Retained& retained) {
    stream_ = stream;
    retained_ = &retained;
    steps.enqueue(*this);
    retained_ = nullptr;
    stream_ = queue_->stream();
    const Error outcome = failure();
    forget_failure();
    return outcome;
  }

  Queue& queue() const { return *queue_; }
  cudaStream_t stream() const { return stream_; }

  bool has_failed() const { return static_cast<bool>(failure()); }
  /// Makes `outcome` the call's failure if it is one, and says whether the call can go on.
  bool proceed(const Error& outcome) { return outcome ? record(outcome) : !has_failed(); }

  template <typename T>
  T* heap(int slot) const {
    const HeapSlot& blocks = queue_->heap()[slot];
    return reinterpret_cast<T*>((has_host_outputs_ ? blocks.host : blocks.device).data());
  }

  /// Makes a heap slot hold `bytes`, or records a failure and returns false.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): this heap is on the device.
  bool allocate(int slot, CheckedIndex bytes, const char* origin) {
    if (has_failed() || !check_slot_size(bytes, origin)) return false;
    HeapSlot& blocks = queue_->heap()[slot];
    if (const Error error = queue_->reserve(blocks.device, bytes.value(), "heap")) {
      return record(
          Error::make(error.code(), "%s", fault_error(error.message(), origin).message()));
    }
    blocks.used_bytes = bytes.value();
    return true;
  }

  template <typename... Parameters, typename... Arguments>
  void launch(void (*kernel)(Parameters...), Grid grid, Arguments... arguments) {
    static_assert(sizeof...(Parameters) == sizeof...(Arguments), "wrong number of arguments");
    if (has_failed() || grid.blocks <= 0) return;
    cudaLaunchAttribute overlap = {};
    const cudaLaunchConfig_t config =
        configure(reinterpret_cast<const void*>(kernel), grid, &overlap);
    if (!has_failed()) finish_launch(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  /// Even after a failure.
  template <typename... Parameters, typename... Arguments>
  void launch_regardless(void (*kernel)(Parameters...), Grid grid, Arguments... arguments) {
    const cudaLaunchConfig_t config =
        configure(reinterpret_cast<const void*>(kernel), grid, nullptr);
    finish_launch(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  /// What the kernel's code for this device was written for, as in compute_90.
  template <typename... Parameters>
  int architecture_of(void (*kernel)(Parameters...)) {
    return attributes_of(reinterpret_cast<const void*>(kernel)).ptxVersion;
  }

  /// After a failure, it may have no shared memory and one multiprocessor.
  DeviceFacts device() { return proceed(queue_->learn_facts()) ? queue_->facts() : DeviceFacts{1}; }

  /// Keeps `resource` for as long as any graph that the present step is becoming part of.
  void retain(const std::shared_ptr<void>& resource) {
    Retained* kept = queue_->is_captured() ? &queue_->retained() : retained_;
    if (kept == nullptr) return;
    for (const std::shared_ptr<void>& known : *kept) {
      if (known == resource) return;
    }
    kept->push_back(resource);
  }

  /// In the order of the stream.
  void copy(void* to, const void* from, Index bytes) {
    if (!has_failed()) proceed(Queue::copy(to, from, bytes, stream_));
  }

  /// `origin` is a literal: a place in the user's program, or empty.
  KernelContext kernel_context(const char* origin) {
    return {has_failed() ? nullptr : value_of(queue_->fault_record()), origin};
  }

  template <typename T>
  HostReader<T> on_host(const T* device_pointer) {
    return {this, device_pointer};
  }

  /// Waits for the stream and copies to the host. A kernel's fault becomes the call's failure.
  bool read(void* to, const void* from, Index bytes) {
    return !has_failed() && proceed(queue_->wait_for_faults(to, from, bytes));
  }

  /// Device memory that the next step may use as it likes; null after a failure.
  template <typename T>
  T* scratch(Index elements, Scratch which = Scratch::kOfKernel) {
    if (has_failed()) return nullptr;
    return reinterpret_cast<T*>(value_of(queue_->scratch(elements * Index{sizeof(T)}, which)));
  }

  /// See Queue::arrival_counters; null after a failure.
  int* arrival_counters() { return has_failed() ? nullptr : value_of(queue_->arrival_counters()); }

  /// See Queue::library; null after a failure.
  template <typename State>
  State* library(Library which) {
    return has_failed() ? nullptr : value_of(queue_->library<State>(which));
  }

 private:
  template <typename T>
  T* value_of(const Result<T*>& result) {
    proceed(result.error());
    return *result;
  }

  cudaFuncAttributes attributes_of(const void* kernel) {
    cudaFuncAttributes attributes = {};
    proceed(check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel"));
    return attributes;
  }

  /// Every thread shares this limit, so it must not follow what one launch needs.
  void allow_all_shared_memory(const void* kernel) {
    const int most =
        device().shared_bytes - static_cast<int>(attributes_of(kernel).sharedSizeBytes);
    if (has_failed()) return;
    proceed(check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
                  "give a kernel shared memory"));
  }

  // These two are apart from the templates, so that each kernel's launch stays small.

  /// With room for the attribute, the kernel may start early: see ingot/cuda/overlap.h.
  [[gnu::noinline]] cudaLaunchConfig_t configure(const void* kernel, Grid grid,
                                                 cudaLaunchAttribute* overlap) {
    cudaLaunchConfig_t config = {};
    config.gridDim.x =
        static_cast<unsigned>(min(grid.blocks, grid.strides ? kMaxBlocks : UINT32_MAX));
    config.blockDim.x = static_cast<unsigned>(grid.threads);
    config.dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes);
    config.stream = stream_;
    if (grid.shared_bytes > 0) allow_all_shared_memory(kernel);
    // Code for an older GPU would not wait, and graphs keep the attribute only since CUDA 12.3.
    if (overlap != nullptr && CUDART_VERSION >= 12030 && attributes_of(kernel).ptxVersion >= 90) {
      overlap->id = cudaLaunchAttributeProgrammaticStreamSerialization;
      overlap->val.programmaticStreamSerializationAllowed = 1;
      config.attrs = overlap;
      config.numAttrs = 1;
    }
    return config;
  }

  [[gnu::noinline]] void finish_launch(cudaError_t status) {
    proceed(check(status, "launch a kernel"));
  }

  Queue* queue_ = nullptr;
  cudaStream_t stream_ = nullptr;
  Retained* retained_ = nullptr;
  bool has_host_outputs_ = false;
};

template <typename T>
T HostReader<T>::operator[](Index index) const {
  T element{};
  return frame->read(&element, data + index, sizeof(T)) ? element : T{};
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
