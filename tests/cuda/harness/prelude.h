// What nvcc gives a .cu file without being asked, for a compiler that knows only the host.
#ifndef INGOT_TESTS_CUDA_HARNESS_PRELUDE_H
#define INGOT_TESTS_CUDA_HARNESS_PRELUDE_H

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.

// Blocks run one after another, so they can take turns with one copy.
#define __shared__ static
#define __launch_bounds__(...)

#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <math.h>

#include <type_traits>
#include <utility>

// Only so that they are precompiled.
#include <cublasLt.h>
#include <cudnn.h>

#include <array>
#include <optional>
#include <vector>

#include "launch.h"

/// For code whose accesses are not a kernel's own.
#define EMULATOR_UNCHECKED __attribute__((no_sanitize("thread")))

namespace emulator {

template <typename... Parameters, std::size_t... kNumbers>
EMULATOR_UNCHECKED void call_kernel(void (*kernel)(Parameters...), [[maybe_unused]] void** values,
                                    std::index_sequence<kNumbers...>) {
  kernel(*static_cast<Parameters*>(values[kNumbers])...);
}

template <typename... Parameters>
EMULATOR_UNCHECKED void invoke(const void* function, void** values) {
  call_kernel(reinterpret_cast<void (*)(Parameters...)>(const_cast<void*>(function)), values,
              std::index_sequence_for<Parameters...>());
}

template <typename T>
T shuffle(WarpOperation operation, unsigned mask, T value, int operand, int width, Site site) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "CUDA cannot shuffle this type");
  std::uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = meet_warp(operation, mask, bits, operand, width, site);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

/// No other thread runs meanwhile, so plain accesses will do.
template <typename T, typename Update>
EMULATOR_UNCHECKED T atomic(T* address, Update update) {
  check_atomic(address, sizeof(T));
  const T old = *address;
  *address = update(old);
  return old;
}

template <typename T>
using Same = std::common_type_t<T>;

}  // namespace emulator

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr,
                             bool starts_early = false) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static constexpr std::size_t kBytes[] = {sizeof(Parameters)..., 0};
  return emulator::launch({reinterpret_cast<const void*>(kernel), emulator::invoke<Parameters...>,
                           kBytes, sizeof...(Parameters), starts_early},
                          grid, block, arguments, shared_bytes, stream);
}

namespace emulator {

/// The only attribute that it knows is the one that lets a kernel start early.
template <typename... Parameters>
cudaError_t launch_configured(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                              Same<Parameters>... values) {
  void* arguments[] = {static_cast<void*>(&values)..., nullptr};
  return ::cudaLaunchKernel(kernel, config->gridDim, config->blockDim, arguments,
                            config->dynamicSmemBytes, config->stream, config->numAttrs > 0);
}

}  // namespace emulator

#define cudaLaunchKernelEx emulator::launch_configured

#define EMULATOR_SITE emulator::Site site = emulator::Site::here()

inline void __syncthreads(EMULATOR_SITE) { emulator::meet_block(false, site); }
inline int __syncthreads_or(int vote, EMULATOR_SITE) {
  return emulator::meet_block(vote != 0, site) != 0;
}
inline void __syncwarp(unsigned mask = ~0U, EMULATOR_SITE) {
  emulator::meet_warp(emulator::WarpOperation::kSynchronize, mask, 0, 0, 32, site);
}
inline unsigned __ballot_sync(unsigned mask, int vote, EMULATOR_SITE) {
  return emulator::meet_warp(emulator::WarpOperation::kVote, mask, vote != 0, 0, 32, site);
}
inline int __any_sync(unsigned mask, int vote, EMULATOR_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, EMULATOR_SITE) {
  return __ballot_sync(mask, vote, site) == mask;
}

// The unary plus promotes narrow integers, as overload resolution does in CUDA.
#define EMULATOR_SHUFFLE(name, operation)                                                      \
  template <typename T>                                                                        \
  auto name(unsigned mask, T value, int operand, int width = 32, EMULATOR_SITE) {              \
    return emulator::shuffle(emulator::WarpOperation::operation, mask, +value, operand, width, \
                             site);                                                            \
  }
EMULATOR_SHUFFLE(__shfl_sync, kShuffle)
EMULATOR_SHUFFLE(__shfl_up_sync, kShuffleUp)
EMULATOR_SHUFFLE(__shfl_down_sync, kShuffleDown)
EMULATOR_SHUFFLE(__shfl_xor_sync, kShuffleXor)

template <typename T>
T atomicAdd(T* address, emulator::Same<T> value) {
  return emulator::atomic(address, [=](T old) { return old + value; });
}
template <typename T>
T atomicExch(T* address, emulator::Same<T> value) {
  return emulator::atomic(address, [=](T) { return value; });
}
template <typename T>
T atomicMin(T* address, emulator::Same<T> value) {
  return emulator::atomic(address, [=](T old) { return value < old ? value : old; });
}
template <typename T>
T atomicMax(T* address, emulator::Same<T> value) {
  return emulator::atomic(address, [=](T old) { return value > old ? value : old; });
}
template <typename T>
T atomicCAS(T* address, emulator::Same<T> expected, emulator::Same<T> value) {
  return emulator::atomic(address, [=](T old) { return old == expected ? value : old; });
}

inline void __threadfence() { emulator::fence(); }
inline void __threadfence_system() { emulator::fence(); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
template <typename T>
T __ldg(const T* address) {
  return *address;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32; }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte)
    result |= ((std::uint64_t{high} << 32 | low) >> 8 * (selectors >> 4 * byte & 7) & 0xff)
              << 8 * byte;
  return result;
}
inline float rsqrtf(float value) { return 1 / sqrtf(value); }

// NOLINTEND(readability-identifier-naming)

#include "instructions.h"

#endif
