// How the plain kernels of the support library share out their work.
#ifndef INGOT_CUDA_ITEMS_H
#define INGOT_CUDA_ITEMS_H

#include <ingot/cuda/frame.h>
#include <ingot/cuda/group.h>

namespace ingot::INGOT_ABI::cuda {

constexpr int kItemThreads = 256;

/// Gives each of `count` items a group of `kSize` threads: one, a warp or a block.
template <int kSize = 1>
struct Items {
  using Team = Group<kSize, Index>;
  static constexpr int kThreads = kSize > 32 ? kSize : kItemThreads;

  static Grid grid(Index count) { return {ceil_div(count, kThreads / kSize), kThreads}; }

  /// The whole body of a kernel.
  template <typename Action>
  __device__ __forceinline__ static void for_each(Index count, const Action& action) {
    await_inputs();
    for (Index item = Team::number(); item < count; item += Team::count()) action(item);
  }
};

/// Cuts one block of scratch memory into aligned arrays.
class Carver {
 public:
  /// Returns the array's offset in bytes.
  template <typename T>
  Index add(Index count) {
    const Index offset = bytes_;
    bytes_ += round_up(count * Index{sizeof(T)}, kDeviceAlignment);
    return offset;
  }

  /// False if the call has failed.
  bool allocate(Frame& call) {
    memory_ = call.scratch<std::byte>(bytes_, Scratch::kOfStep);
    return !call.has_failed();
  }

  template <typename T>
  T* at(Index offset) const {
    return reinterpret_cast<T*>(memory_ + offset);
  }

 private:
  Index bytes_ = 0;
  std::byte* memory_ = nullptr;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
