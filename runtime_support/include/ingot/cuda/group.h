// The threads that share an item of a generated kernel, and what they compute together.
#ifndef INGOT_CUDA_GROUP_H
#define INGOT_CUDA_GROUP_H

#include <cuda_runtime.h>
#include <ingot/cuda/operations.h>
#include <ingot/cuda/overlap.h>
#include <ingot/index.h>

#include <cstring>

namespace ingot::INGOT_ABI::cuda {

/// Any value as the words that shuffles and shared memory take.
template <typename T>
struct Words {
  static constexpr int kCount = (sizeof(T) + 3) / 4;
  unsigned words[kCount];

  __device__ static Words of(T value) {
    Words result{};
    memcpy(result.words, &value, sizeof(T));
    return result;
  }

  __device__ T value() const {
    T result{};
    memcpy(static_cast<void*>(&result), words, sizeof(T));
    return result;
  }
};

/// The `value` of lane `source`. All lanes of the warp call this together.
template <typename T>
__device__ T from_lane(T value, int source) {
  Words<T> moved = Words<T>::of(value);
#pragma unroll
  for (unsigned& word : moved.words) word = __shfl_sync(0xffffffffU, word, source);
  return moved.value();
}

/// `kSize` is 1, a warp, or the whole block. `Int` holds the number of any item. All the threads of
/// a group must call `wait`, `reduce` and `scan` together.
template <int kSize, typename Int>
class Group {
 public:
  static constexpr int kMembers = kSize;

  /// This group's place in the grid, and the number of groups there.
  __device__ static Int number() {
    return static_cast<Int>((blockIdx.x * blockDim.x + threadIdx.x) / kSize);
  }
  __device__ static Int count() { return static_cast<Int>(gridDim.x * blockDim.x / kSize); }
  __device__ static Int member() { return static_cast<Int>(threadIdx.x % kSize); }

  /// Orders the members' accesses to memory before it and after it.
  __device__ static void wait() {
    if constexpr (kWarps > 1) {
      __syncthreads();
    } else {
      __syncwarp();
    }
  }

  /// Gives every member the combination of all their values.
  template <typename T, typename Operation>
  __device__ static T reduce(T value, Operation combine) {
#pragma unroll
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      value = combine(value, from_lane(value, lane() ^ distance));
    }
    if constexpr (kWarps > 1) {
      const Words<T>* totals = gather_warps(value);
      value = totals[0].value();
#pragma unroll
      for (int warp = 1; warp < kWarps; ++warp) value = combine(value, totals[warp].value());
    }
    return value;
  }

  /// Combines `carried` with the values of the members up to this one, then adds all to `carried`.
  template <typename T, typename Operation>
  __device__ static T scan(T value, T& carried, Operation combine) {
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const T earlier = from_lane(value, (lane() - distance + kWarp) % kWarp);
      if (lane() >= distance) value = combine(earlier, value);
    }
    T before = carried;
    if constexpr (kWarps > 1) {
      const Words<T>* totals = gather_warps(value);
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        if (warp == member() / kWarp) before = carried;
        carried = combine(carried, totals[warp].value());
      }
    } else {
      carried = combine(carried, from_lane(value, kWarp - 1));
    }
    return combine(before, value);
  }

 private:
  static constexpr int kWarp = 32, kWarps = kSize / kWarp;

  __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }

  /// The value of each warp's last lane. They stay until the next call.
  template <typename T>
  __device__ static const Words<T>* gather_warps(T value) {
    __shared__ Words<T> totals[kWarps];
    __syncthreads();  // Another warp may still be reading those of the call before.
    if (lane() == kWarp - 1) totals[member() / kWarp] = Words<T>::of(value);
    __syncthreads();
    return totals;
  }
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
