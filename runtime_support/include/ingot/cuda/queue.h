// A device and a stream, with what the calls on that stream share.
#ifndef INGOT_CUDA_QUEUE_H
#define INGOT_CUDA_QUEUE_H

#include <ingot/cuda/block.h>
#include <ingot/cuda/current_device.h>
#include <ingot/cuda/device.h>
#include <ingot/cuda/runner.h>
#include <ingot/cuda/status.h>
#include <ingot/cuda/tile_costs.h>
#include <ingot/frame.h>

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace ingot::INGOT_ABI::cuda {

/// The first fault of any kernel since the last synchronization. It lies in device memory.
struct FaultRecord {
  int is_raised;
  int has_call_failed;  ///< Whether there was one in the present call, for its undo log.
  const char* origin;   ///< A host address; null if `cause` ends with the origin.
  char cause[496];
};

/// A tensor whose size depends on data and has no bound.
struct HeapSlot {
  OwnedBlock device;
  OwnedBlock host{Place::kPinnedHost};  ///< Only for host outputs.
  Index used_bytes = 0;
};

/// The host's copy of an operand of a step that runs there.
struct HostOperand {
  Allocation memory;
  void* target = nullptr;  ///< Where on the device it goes back to, if anywhere.
  Index bytes = 0;
};

/// The libraries that a model may call.
enum class Library { kGemm, kConvolution, kCudnnGraphs, kFourier, kSolver, kCount };

/// A step keeps its own temporaries apart from those of the kernel or library that it calls.
enum class Scratch { kOfKernel, kOfStep };

/// The plans of libraries whose device memory a graph uses.
using Retained = std::vector<std::shared_ptr<void>>;

/// Where calls run, for one caller at a time. Any number of models may take turns on one.
class Queue {
 public:
  /// `stream` belongs to `device` and outlives the queue. Nothing here calls CUDA.
  explicit Queue(int device = 0, cudaStream_t stream = nullptr, bool allow_tf32 = false)
      : device_(device), stream_(stream), allows_tf32_(allow_tf32) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    if (!was_entered_) return;
    release_on(device_, [&] {
      static_cast<void>(enter([&] { return wait(); }));
      for (Owned<void*>& library : libraries_) library.reset();
      retained_.clear();
      heap_.clear();
      for (std::vector<OwnedBlock>& blocks : scratch_) blocks.clear();
      fault_ = {};
      arrivals_ = {};
    });
  }

  /// Waits for the stream, and reports the first fault of a kernel since this last did.
  Error synchronize() {
    return enter([&] { return wait_for_faults(); });
  }

  int device() const { return device_; }
  cudaStream_t stream() const { return stream_; }
  bool allows_tf32() const { return allows_tf32_; }

  // The rest is for the support library, and apart from `enter` only within `enter`.

  /// Runs `work` on the queue's device.
  Error enter(FunctionRef<Error()> work) {
    return on_device(device_, [&]() -> Error {
      cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
      if (Error error = check(cudaStreamIsCapturing(stream_, &capture), "use the stream")) {
        return error;
      }
      is_captured_ = capture != cudaStreamCaptureStatusNone;
      was_entered_ = true;
      return work();
    });
  }

  /// Whether the application is recording the stream into a graph of its own.
  bool is_captured() const { return is_captured_; }

  /// Waiting or allocating would invalidate such a recording, so they are refused beforehand.
  Error refuse_if_captured(const char* need) const {
    if (!is_captured_) return {};
    return Error::make(ErrorCode::kDevice, "the stream is being captured, but this call must %s",
                       need);
  }
  Error refuse_first_use_if_captured() const {
    return refuse_if_captured("allocate: make one with the same shapes before the capture");
  }

  /// Either end may be any kind of memory. Pageable memory is in use until the next wait.
  static Error copy(void* to, const void* from, Index bytes, cudaStream_t stream) {
    if (bytes <= 0) return {};
    const auto count = static_cast<std::size_t>(bytes);
    return check(cudaMemcpyAsync(to, from, count, cudaMemcpyDefault, stream), "copy memory");
  }
  Error copy(void* to, const void* from, Index bytes) const {
    return copy(to, from, bytes, stream_);
  }
  Error copy_and_wait(void* to, const void* from, Index bytes) const {
    if (Error error = refuse_to_wait_if_captured()) return error;
    if (Error error = copy(to, from, bytes)) return error;
    return wait();
  }
  Error clear(void* data, Index bytes) const {
    if (bytes <= 0) return {};
    const auto count = static_cast<std::size_t>(bytes);
    return check(cudaMemsetAsync(data, 0, count, stream_), "clear memory");
  }

  Error refuse_to_wait_if_captured() const { return refuse_if_captured("wait for the device"); }
  Error wait() const {
    if (Error error = refuse_to_wait_if_captured()) return error;
    return check(cudaStreamSynchronize(stream_), "finish the stream's work");
  }

  /// Copies `bytes`, which may be none, then does what `synchronize` does.
  Error wait_for_faults(void* to = nullptr, const void* from = nullptr, Index bytes = 0) {
    if (Error error = refuse_to_wait_if_captured()) return error;
    // Whatever fails, no copy of pageable memory is left pending.
    const Error outcomes[] = {copy(to, from, bytes),
                              copy(&fault_copy_, fault_.data(), fault_.bytes()), wait()};
    for (const Error& outcome : outcomes) {
      if (outcome) return outcome;
    }
    if (fault_copy_.is_raised == 0) return {};
    if (Error error = clear(fault_.data(), fault_.bytes())) return error;
    return fault_error(fault_copy_.cause, fault_copy_.origin ? fault_copy_.origin : "");
  }

  /// Later work goes to `stream`, once the work so far is done.
  Error move_to(cudaStream_t stream) {
    if (Error error = wait()) return error;
    stream_ = stream;
    return {};
  }

  /// Makes `block` hold at least `bytes`. Growing waits for its users and discards the contents.
  Error reserve(OwnedBlock& block, Index bytes, const char* purpose) const {
    if (bytes <= block.bytes()) return {};
    if (Error error = refuse_first_use_if_captured()) return error;
    if (Error error = wait()) return error;
    // Growing by half keeps a sequence that lengthens with each call from allocating in each.
    return block.allocate_with_room(bytes, block.bytes() + block.bytes() / 2, purpose);
  }

  /// Memory for one step. Graphs hold its address, so a block that is outgrown is never freed.
  /// While each can be twice the one before, they take less together than the last.
  Result<std::byte*> scratch(Index bytes, Scratch which) {
    std::vector<OwnedBlock>& blocks = scratch_[static_cast<int>(which)];
    const Index held = blocks.empty() ? 0 : blocks.back().bytes();
    if (bytes > held) {
      if (Error error = refuse_first_use_if_captured()) return error;
      OwnedBlock larger;
      if (Error error = larger.allocate_with_room(bytes, 2 * held, "scratch")) return error;
      blocks.push_back(std::move(larger));
    }
    return blocks.empty() ? nullptr : blocks.back().data();
  }

  /// Made on first use, so that a model whose kernels cannot fault never pays for reading it.
  Result<FaultRecord*> fault_record() { return zeroed<FaultRecord>(fault_, 1, "fault record"); }

  /// kMaxSharedTiles zeros, which a kernel that counts with them has to leave so.
  Result<int*> arrival_counters() { return zeroed<int>(arrivals_, kMaxSharedTiles, "counters"); }

  Error learn_facts() { return facts_.capability > 0 ? Error() : describe_device(device_, facts_); }
  const DeviceFacts& facts() const { return facts_; }

  /// For the application's own graphs, and so for good.
  Retained& retained() { return retained_; }

  /// What this queue keeps for a library: a `State`, which has `Error open()`. Only the code that
  /// calls a library names its type, so no other has to link it.
  template <typename State>
  Result<State*> library(Library which) {
    Owned<void*>& kept = libraries_[static_cast<int>(which)];
    if (!kept) {
      if (Error error = refuse_first_use_if_captured()) return error;
      Owned<void*> state(new State, [](void* object) { delete static_cast<State*>(object); });
      if (Error error = static_cast<State*>(state.get())->open()) return error;
      kept = std::move(state);
    }
    return static_cast<State*>(kept.get());
  }

  std::vector<HeapSlot>& heap() { return heap_; }
  std::vector<HostOperand>& host_operands() { return host_operands_; }

 private:
  template <typename T>
  Result<T*> zeroed(OwnedBlock& kept, Index count, const char* purpose) {
    if (kept.data() == nullptr) {
      if (Error error = refuse_first_use_if_captured()) return error;
      OwnedBlock block;
      if (Error error = block.allocate(count * Index{sizeof(T)}, purpose)) return error;
      if (Error error = clear(block.data(), block.bytes())) return error;
      kept = std::move(block);
    }
    return reinterpret_cast<T*>(kept.data());
  }

  int device_;
  cudaStream_t stream_;
  bool allows_tf32_;
  bool is_captured_ = false;
  bool was_entered_ = false;
  DeviceFacts facts_;
  OwnedBlock fault_, arrivals_;
  FaultRecord fault_copy_ = {};
  std::vector<OwnedBlock> scratch_[2];
  Retained retained_;
  std::vector<HeapSlot> heap_;
  std::vector<HostOperand> host_operands_;
  Owned<void*> libraries_[static_cast<int>(Library::kCount)];
};

/// A stream that neither waits for the default stream nor holds it up.
inline Error create_stream(Owned<cudaStream_t>& stream) {
  return check(
      cudaStreamCreateWithFlags(stream.receive<cudaStreamDestroy>(), cudaStreamNonBlocking),
      "create a stream");
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
