// The memory that a call works in, for callers who provide it themselves.
#ifndef INGOT_MEMORY_H
#define INGOT_MEMORY_H

#include <ingot/index.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI {

class Heap;

/// Of every block given to a model, in bytes.
constexpr Index kBlockAlignment = 64;

inline bool is_aligned(const void* address, Index power_of_two) {
  return (reinterpret_cast<std::uintptr_t>(address) &
          static_cast<std::uintptr_t>(power_of_two - 1)) == 0;
}

/// Bytes that someone else owns.
struct MemoryBlock {
  void* data = nullptr;
  Index bytes = 0;
};

inline bool overlap(MemoryBlock a, MemoryBlock b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.data);
  const auto second = reinterpret_cast<std::uintptr_t>(b.data);
  return a.bytes > 0 && b.bytes > 0 &&
         (first < second ? second - first < static_cast<std::uintptr_t>(a.bytes)
                         : first - second < static_cast<std::uintptr_t>(b.bytes));
}

/// What a call needs for inputs of given shapes.
struct MemorySizes {
  Index arena_bytes = 0;  ///< For intermediate tensors.
  Index scratch_bytes_per_thread = 0;
  Index output_bytes = 0;

  constexpr Index workspace_bytes(int threads = 1) const {
    return saturated(arena_bytes + std::int64_t{threads} * scratch_bytes_per_thread);
  }
};

/// Where to write one output. The default leaves it in the block of outputs.
struct OutputBuffer {
  OutputBuffer() = default;
  template <typename T, typename Count>
  OutputBuffer(T* first, Count capacity)
      : block{first, static_cast<Index>(capacity) * Index{sizeof(T)}} {}

  MemoryBlock block;
};

/// None, or one for each tensor that a method returns, in order.
struct OutputBuffers {
  OutputBuffers() = default;
  OutputBuffers(const OutputBuffer* array, int size) : first(array), count(size) {}
  template <int kCount>
  OutputBuffers(const OutputBuffer (&array)[kCount])  // NOLINT(google-explicit-constructor)
      : first(array), count(kCount) {}
  template <int kCount>
  OutputBuffers(const OutputBuffer (&&array)[kCount]) = delete;

  const OutputBuffer* first = nullptr;
  int count = 0;
};

/// A block that a model needs no bytes of may be left empty.
struct Memory {
  MemoryBlock state = {};      ///< Carries over from call to call.
  MemoryBlock workspace = {};  ///< Holds nothing between calls.
  MemoryBlock outputs = {};    ///< What the returned views point into.
  Heap* heap = nullptr;  ///< Only for methods with a size that depends on data and has no bound.
  OutputBuffers destinations = {};
};

/// Owns one aligned, uninitialized block.
class Allocation {
 public:
  Allocation() = default;
  /// Stays empty if there is not enough memory.
  explicit Allocation(Index bytes);
  Allocation(Allocation&& other) noexcept : block_(other.block_) { other.block_ = {}; }
  Allocation& operator=(Allocation other) noexcept {
    const MemoryBlock previous = block_;
    block_ = other.block_;
    other.block_ = previous;
    return *this;
  }
  ~Allocation();

  std::byte* data() const { return static_cast<std::byte*>(block_.data); }
  Index bytes() const { return block_.bytes; }
  MemoryBlock block() const { return block_; }

  /// Makes the block hold at least `bytes`, or returns false. Growing discards the contents.
  bool reserve(Index bytes) { return bytes <= block_.bytes || grow(bytes); }

 private:
  bool grow(Index bytes);

  MemoryBlock block_ = {};
};

}  // namespace ingot::INGOT_ABI

#endif
