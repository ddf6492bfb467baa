// Adjacent elements that one instruction loads or stores.
#ifndef INGOT_CUDA_PACKET_H
#define INGOT_CUDA_PACKET_H

#include <cuda_runtime.h>
#include <ingot/version.h>

namespace ingot::INGOT_ABI::cuda {

template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth) Packet {
  T lanes[kWidth];

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ T operator[](int lane) const { return lanes[lane]; }

  __device__ void operator+=(const Packet& other) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) lanes[lane] += other[lane];
  }
};

/// The address is a multiple of the packet's size, here and in `store_packet`.
template <int kWidth, typename T>
__device__ Packet<T, kWidth> load_packet(const T* source) {
  return *reinterpret_cast<const Packet<T, kWidth>*>(source);
}

template <typename T, int kWidth>
__device__ void store_packet(T* target, Packet<T, kWidth> packet) {
  *reinterpret_cast<Packet<T, kWidth>*>(target) = packet;
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
