// What the steps of one call share. Only generated code uses this.
#ifndef INGOT_FRAME_H
#define INGOT_FRAME_H

#include <ingot/checked_index.h>
#include <ingot/cpu/context.h>
#include <ingot/heap.h>
#include <ingot/inputs.h>
#include <ingot/interrupt.h>
#include <ingot/memory.h>
#include <ingot/result.h>
#include <ingot/state.h>

#include <cstddef>
#include <initializer_list>

namespace ingot::INGOT_ABI {

/// What a tensor that a call returns needs of its destination.
struct OutputNeeds {
  static constexpr Index kUnbounded = -1;
  std::int64_t bytes;
  int alignment;
};

/// Each method derives a frame of its own, which adds its symbolic sizes.
class Frame {
 public:
  Frame() = default;
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  // Known from the inputs' shapes.
  Inputs inputs;
  MemorySizes sizes = {};
  int heap_slots = 0;

  Context context{nullptr, nullptr};
  Interrupt interrupt = {};

  /// The value of `size`. If no Index holds that, `check_sizes` fails.
  std::int64_t narrow(CheckedIndex size) {
    has_overflowed_ |= !size.is_index();
    return size.value();
  }
  Error check_sizes() const;

  /// Checks the inputs' data and the caller's memory, then works in that memory.
  Error attach(const std::byte* weights, const Memory& memory, const StateLayout& state,
               Executor* executor, std::initializer_list<OutputNeeds> outputs = {});

  /// Works in memory that is known to be right.
  void use(const std::byte* weights, const Memory& memory, Executor* executor) {
    weights_ = weights;
    state_ = static_cast<std::byte*>(memory.state.data);
    arena_ = static_cast<std::byte*>(memory.workspace.data);
    outputs_ = static_cast<std::byte*>(memory.outputs.data);
    heap_ = memory.heap;
    destinations_ = memory.destinations;
    context = Context(executor, arena_ + sizes.arena_bytes, sizes.scratch_bytes_per_thread);
  }

  // Offsets are in bytes.
  template <typename T>
  T* input(int number) const {
    return static_cast<T*>(inputs.first[number].data);
  }
  template <typename T>
  const T* weight(Index offset) const {
    return reinterpret_cast<const T*>(weights_ + offset);
  }
  template <typename T>
  T* state(Index offset) const {
    return reinterpret_cast<T*>(state_ + offset);
  }
  template <typename T>
  T* arena(Index offset) const {
    return reinterpret_cast<T*>(arena_ + offset);
  }
  template <typename T>
  T* output(Index offset) const {
    return reinterpret_cast<T*>(outputs_ + offset);
  }
  /// `number` counts the tensors that the method returns.
  template <typename T>
  T* output(Index offset, int number) const {
    void* named = number < destinations_.count ? destinations_.first[number].block.data : nullptr;
    return named != nullptr ? static_cast<T*>(named) : output<T>(offset);
  }
  template <typename T>
  T* heap(int slot) const {
    return reinterpret_cast<T*>(heap_->data(slot));
  }

  /// Makes a heap slot hold `bytes`, or records a failure and returns false.
  bool allocate(int slot, CheckedIndex bytes, const char* origin);

  /// Records why the call ends and where in the user's program, and returns false.
  __attribute__((cold)) bool fail(const char* cause, const char* origin);
  bool fail_in_kernel(const char* origin) {
    return fail(context.fault(), context.fault_origin(origin));
  }
  /// For each turn of a loop that may never end. If so, it has recorded the failure.
  bool is_interrupted(const char* origin) {
    return interrupt.is_requested != nullptr && --turns_to_go_ <= 0 && ask_caller(origin);
  }
  const Error& failure() const { return failure_; }

 protected:
  /// Keeps the first failure of a call, and returns false.
  __attribute__((cold)) bool record(const Error& failure);
  // nvcc warns of a discarded result without the cast.
  void forget_failure() { static_cast<void>(failure_ = Error()); }
  /// Whether a heap slot can have this size; if not, records a failure.
  bool check_slot_size(CheckedIndex bytes, const char* origin);

 private:
  bool ask_caller(const char* origin);

  const std::byte* weights_ = nullptr;
  std::byte* state_ = nullptr;
  std::byte* arena_ = nullptr;
  std::byte* outputs_ = nullptr;
  Heap* heap_ = nullptr;
  OutputBuffers destinations_;
  bool has_overflowed_ = false;
  /// Turns of loops between two looks at the clock, and the times of the last look and question.
  int turns_ = 1, turns_to_go_ = 0;
  std::int64_t looked_at_ = 0, asked_at_ = 0;
  Error failure_;
};

/// Unlike memcpy, accepts the null pointers of empty tensors.
inline void copy_bytes(void* to, const void* from, Index bytes) {
  if (bytes > 0) __builtin_memcpy(to, from, static_cast<std::size_t>(bytes));
}

/// Refuses a block that is too small or misaligned.
Error check_block(const char* name, MemoryBlock block, Index needed_bytes);
__attribute__((cold)) Error missing_weights();
__attribute__((cold)) Error unsupported_cpu();
/// `origin` is a place in the user's program, or empty.
__attribute__((cold)) Error fault_error(const char* cause, const char* origin);

}  // namespace ingot::INGOT_ABI

#endif
