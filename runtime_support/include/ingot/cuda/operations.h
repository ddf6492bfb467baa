// The ways in which generated kernels combine values, with PyTorch's meanings.
#ifndef INGOT_CUDA_OPERATIONS_H
#define INGOT_CUDA_OPERATIONS_H

#include <cuda_runtime.h>
#include <ingot/arithmetic.h>
#include <ingot/scalar.h>

#include <type_traits>

namespace ingot::INGOT_ABI::cuda {

struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      return wrapping_add(a, b);
    } else {
      return a + b;
    }
  }
};

struct Product {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      return wrapping_multiply(a, b);
    } else {
      return a * b;
    }
  }
};

struct Minimum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return lesser(a, b);
  }
};

struct Maximum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return greater(a, b);
  }
};

/// `*target = combine(*target, value)`, while other threads do the same. T is a real type of 4 or 8
/// bytes.
template <typename T, typename Operation>
__device__ void atomically(T* target, T value, Operation combine) {
  using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  auto* bits = reinterpret_cast<Bits*>(target);
  if constexpr (std::is_same_v<Operation, Sum> && std::is_integral_v<T>) {
    atomicAdd(bits, bit_cast<Bits>(value));
  } else if constexpr (std::is_same_v<Operation, Sum>) {
    atomicAdd(target, value);
  } else {
    // A wrong first guess costs one round.
    Bits seen = 0, expected = 0;
    do {
      expected = seen;
      seen = atomicCAS(bits, expected, bit_cast<Bits>(combine(bit_cast<T>(expected), value)));
    } while (seen != expected);
  }
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
