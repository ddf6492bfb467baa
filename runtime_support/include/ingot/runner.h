// What each model's Runner class owns: state, workspace, outputs and threads.
#ifndef INGOT_RUNNER_H
#define INGOT_RUNNER_H

#include <ingot/executor.h>
#include <ingot/heap.h>
#include <ingot/interrupt.h>
#include <ingot/memory.h>
#include <ingot/result.h>
#include <ingot/state.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI {

class Frame;

struct RunnerOptions {
  /// The caller's thread counts. Zero means one for each CPU that the process may use.
  int threads = 1;
  /// If set, it does the work instead of threads of the runner's own, and must outlive the runner.
  Executor* executor = nullptr;
  /// Decides all the random numbers that the model draws.
  std::uint64_t seed = 0;
};

class RunnerStorage {
 public:
  /// A failure to allocate the state is reported by each function that needs it.
  RunnerStorage(const std::byte* weights, const StateLayout& state, RunnerOptions options);

  /// Checks the inputs' data, finds room for the call and points `frame` at it.
  Error attach(Frame& frame);
  Error reserve(const MemorySizes& sizes);

  void set_weights(const std::byte* weights);
  void set_interrupt(Interrupt interrupt) { interrupt_ = interrupt; }
  int threads() const { return threads_; }

  void reset();
  void reset(std::uint64_t seed);
  Error save_state(void* data, Index bytes) const;
  Error restore_state(const void* data, Index bytes);
  Error copy_state_from(const RunnerStorage& other);

 private:
  /// std::unique_ptr, without the cost of including <memory>.
  struct OwnedExecutor {
    Executor* pointer = nullptr;

    OwnedExecutor() = default;
    OwnedExecutor(OwnedExecutor&& other) noexcept : pointer(other.pointer) {
      other.pointer = nullptr;
    }
    OwnedExecutor& operator=(OwnedExecutor&& other) noexcept;
    ~OwnedExecutor() { delete pointer; }
  };

  Error check_ready() const;
  Error check_state_copy(const void* data, Index bytes) const;
  Error make_room(const MemorySizes& sizes, const Inputs& inputs, bool keeps_outputs);
  MemoryBlock output_half(int half) const;

  const std::byte* weights_;
  StateLayout state_layout_;
  std::uint64_t seed_;
  bool is_state_initialized_ = false;
  OwnedExecutor pool_;
  Executor* executor_;
  int threads_ = 1;
  Interrupt interrupt_ = {};
  Allocation state_, workspace_;
  /// In two halves, so that a call can read the last call's outputs while it writes its own.
  Allocation outputs_;
  int half_in_use_ = 0;
  bool are_outputs_used_ = false;  ///< Whether any call has had this block.
  /// The block that `outputs_` replaced, if the caller could still need what was in it.
  Allocation outgrown_outputs_;
  Heap heap_;
};

}  // namespace ingot::INGOT_ABI

#endif
