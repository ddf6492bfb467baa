// A stand-in for CUB's header of this name, whose own kernels are written in PTX.
#pragma once

#include "launch.h"

// NOLINTBEGIN(readability-identifier-naming): the names are CUB's.
namespace cub {

template <typename T>
struct DoubleBuffer {
  T* buffers[2];
  int selector = 0;

  DoubleBuffer(T* current, T* alternate) : buffers{current, alternate} {}
  T* Current() const { return buffers[selector]; }
  T* Alternate() const { return buffers[1 - selector]; }
};

struct DeviceRadixSort {
  static cudaError_t SortPairs(void* workspace, std::size_t& bytes,
                               DoubleBuffer<std::uint64_t>& keys, DoubleBuffer<unsigned>& values,
                               int count, int /*first_bit*/, int end_bit, cudaStream_t stream) {
    if (workspace == nullptr) {
      bytes = 256;
      return cudaSuccess;
    }
    const emulator::Pairs from = {keys.Current(), values.Current()};
    const emulator::Pairs to = {keys.Alternate(), values.Alternate()};
    keys.selector ^= 1;
    values.selector ^= 1;
    return emulator::sort_pairs(from, to, count, end_bit, stream);
  }
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)
