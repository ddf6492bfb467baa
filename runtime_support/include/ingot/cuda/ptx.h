// The instructions that CUDA C++ has no words for. The PTX manual describes each.
#ifndef INGOT_CUDA_PTX_H
#define INGOT_CUDA_PTX_H

#include <cuda_runtime.h>
#include <ingot/scalar.h>

#include <type_traits>

#ifdef __CUDACC__
namespace ingot::INGOT_ABI::cuda::ptx {

__device__ __forceinline__ void* dynamic_shared_memory() {
  extern __shared__ uint4 ingot_shared_memory[];
  return ingot_shared_memory;
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Before sm_90 a kernel starts only when the one before it has ended.

__device__ __forceinline__ void wait_for_earlier_grid() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void let_next_grid_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The rest needs sm_80. For an older GPU it builds, and is never launched.
#if __CUDA_ARCH__ >= 800
#define INGOT_PTX(...) asm volatile(__VA_ARGS__)
#define INGOT_PURE_PTX(...) asm(__VA_ARGS__)
#else
#define INGOT_PTX(...) __trap()
#define INGOT_PURE_PTX(...) __trap()
#endif

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy 4 or 16 bytes to shared memory. Unless `is_inside`, it reads nothing and stores
/// zeros.
template <int kBytes>
__device__ __forceinline__ void start_copy([[maybe_unused]] void* to,
                                           [[maybe_unused]] const void* from,
                                           [[maybe_unused]] bool is_inside) {
  if constexpr (kBytes == 16) {
    INGOT_PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
              "r"(is_inside ? 16 : 0));
  } else {
    INGOT_PTX("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from),
              "r"(is_inside ? 4 : 0));
  }
}

__device__ __forceinline__ void end_group_of_copies() {
  INGOT_PTX("cp.async.commit_group;" :: : "memory");
}

/// For all of this thread's groups but the last `kPending`.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  INGOT_PTX("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Each lane names a row of 16 bytes in shared memory. Of the rows of lanes 8 i to 8 i + 7, lane l
/// gets word l % 4 of row l / 4, as `words[i]`.
__device__ __forceinline__ void load_matrices([[maybe_unused]] unsigned (&words)[4],
                                              [[maybe_unused]] const void* row) {
  INGOT_PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(words[0]),
            "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(shared_address(row)) : "memory");
}

#define INGOT_MMA(shape_and_types)                                                              \
  INGOT_PURE_PTX(                                                                               \
      "mma.sync.aligned." shape_and_types                                                       \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(sums[0]),       \
      "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), \
      "r"(b0), "r"(b1))

/// A warp adds the products of 16 rows and 8 columns, each of 8 words. With g = lane / 4 and
/// t = lane % 4, `a` is words t and t + 4 of rows g and g + 8, the row changing first. `b0` and
/// `b1` are the same words of column g, and `sums` is columns 2 t and 2 t + 1 of row g, then of g
/// + 8. Of a float it reads the upper 19 bits.
template <typename T>
__device__ __forceinline__ void multiply_add([[maybe_unused]] float (&sums)[4],
                                             [[maybe_unused]] const unsigned (&a)[4],
                                             [[maybe_unused]] unsigned b0,
                                             [[maybe_unused]] unsigned b1) {
  if constexpr (std::is_same_v<T, Half>) {
    INGOT_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    INGOT_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else {
    INGOT_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
}

#undef INGOT_MMA
#undef INGOT_PTX
#undef INGOT_PURE_PTX

}  // namespace ingot::INGOT_ABI::cuda::ptx
#endif

#endif
