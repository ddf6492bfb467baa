// Matrix products, through cuBLASLt.
#ifndef INGOT_CUDA_GEMM_H
#define INGOT_CUDA_GEMM_H

#include <ingot/cuda/accumulator.h>
#include <ingot/cuda/cublas_product.h>
#include <ingot/cuda/frame.h>

#include <utility>

namespace ingot::INGOT_ABI::cuda {

/// result[(outer * inner_batches + inner) * m + i, j] = sum over p of a[i, p] * b[p, j], plus
/// bias[j] and addend[i, j]. Sums are taken in float32, or float64 for double, and exactly for
/// bytes. Strides count elements, any size may be zero, and pointers need only their element's
/// alignment.
template <typename T, typename Output = T>
struct Gemm {
  Index m = 0, n = 0, k = 0;
  Index outer_batches = 1, inner_batches = 1;
  const T* a = nullptr;
  Index a_row_stride = 0, a_column_stride = 1, a_outer_stride = 0, a_inner_stride = 0;
  const T* b = nullptr;
  Index b_row_stride = 0, b_column_stride = 0, b_outer_stride = 0, b_inner_stride = 0;
  const Output* bias = nullptr;    ///< Optional; only without batches.
  const Output* addend = nullptr;  ///< The same. It is `result` itself, or apart from it.
  Index addend_row_stride = 0;
  Output* result = nullptr;
  Index result_row_stride = 0;
};

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {
namespace gemm_detail {

constexpr int kThreads = 256;
/// cuBLAS kernels take the batch from gridDim.z, which has this limit.
constexpr Index kMaxBatches = 65535;

/// One thread for each element of the result: slow, but right for any sizes and strides. It runs
/// where cuBLASLt has no algorithm, and where `k` is zero. Only `inner_batches` counts, and their
/// results are `batch_stride` apart.
template <typename T, typename Output>
__global__ void __launch_bounds__(kThreads) plain_gemm(Gemm<T, Output> g, Index batch_stride) {
  await_inputs();
  const Index count = g.inner_batches * g.m * g.n;
  const Index stride = Index{gridDim.x} * kThreads;
  for (Index item = Index{blockIdx.x} * kThreads + threadIdx.x; item < count; item += stride) {
    const Index j = item % g.n, i = item / g.n % g.m, batch = item / g.n / g.m;
    const Index a_first = batch * g.a_inner_stride + i * g.a_row_stride;
    const Index b_first = batch * g.b_inner_stride + j * g.b_column_stride;
    double sum = 0;  // A float would lose too much over one long chain of additions.
    for (Index p = 0; p < g.k; ++p) {
      sum += double{static_cast<Accumulator<T>>(g.a[a_first + p * g.a_column_stride])} *
             static_cast<Accumulator<T>>(g.b[b_first + p * g.b_row_stride]);
    }
    if (g.bias != nullptr) sum += static_cast<Accumulator<T>>(g.bias[j]);
    if (g.addend != nullptr) {
      sum += static_cast<Accumulator<T>>(g.addend[i * g.addend_row_stride + j]);
    }
    g.result[batch * batch_stride + i * g.result_row_stride + j] =
        static_cast<Output>(static_cast<Accumulator<T>>(sum));
  }
}

template <typename T, typename Output>
void launch_plain(Frame& call, const Gemm<T, Output>& g, Index batch_stride) {
  const Grid grid = {ceil_div(g.inner_batches * g.m * g.n, kThreads), kThreads};
  call.launch(plain_gemm<T, Output>, grid, g, batch_stride);
}

/// cuBLASLt is column-major, so it is asked for the transpose of the result: b' times a'.
template <typename T, typename Output>
bool try_cublas(Frame& call, const Gemm<T, Output>& g, Index batch_stride) {
  CublasProduct product;
  product.operand_type = kCublasType<T>;
  product.result_type = kCublasType<Output>;
  product.batches = g.inner_batches;
  product.a = cublas_matrix(g.b, g.n, g.k, g.b_column_stride, g.b_row_stride, g.b_inner_stride);
  product.b = cublas_matrix(g.a, g.k, g.m, g.a_column_stride, g.a_row_stride, g.a_inner_stride);
  product.d = cublas_matrix(g.result, g.n, g.m, 1, g.result_row_stride, batch_stride);
  product.has_addend = g.addend != nullptr;
  product.c =
      product.has_addend ? cublas_matrix(g.addend, g.n, g.m, 1, g.addend_row_stride, 0) : product.d;
  product.bias = g.bias;
  return multiply(call, product);
}

/// One level of batches, in `inner_batches`.
template <typename T, typename Output>
void run_batches(Frame& call, Gemm<T, Output> g, Index batch_stride) {
  if (g.k > 0 && try_cublas(call, g, batch_stride)) return;
  if (g.k > 0 && (g.bias != nullptr || g.addend != nullptr)) {
    // Without the epilogue: what is to be added goes into the result first.
    Gemm<T, Output> start = g;
    start.k = 0;
    launch_plain(call, start, batch_stride);
    g.bias = nullptr;
    g.addend = g.result;
    g.addend_row_stride = g.result_row_stride;
    if (try_cublas(call, g, batch_stride)) return;
  }
  launch_plain(call, g, batch_stride);
}

struct BatchLevel {
  Index count, a_stride, b_stride, result_stride;
};

}  // namespace gemm_detail

template <typename T, typename Output>
void gemm(Frame& call, const Gemm<T, Output>& g) {
  using gemm_detail::BatchLevel;
  if (g.m == 0 || g.n == 0) return;
  // cuBLASLt takes one level of batches. Two that do not merge cost a call for each of the fewer.
  const Index matrix = g.m * g.result_row_stride;
  BatchLevel looped = {g.outer_batches, g.a_outer_stride, g.b_outer_stride,
                       g.inner_batches * matrix};
  BatchLevel batched = {g.inner_batches, g.a_inner_stride, g.b_inner_stride, matrix};
  if (looped.a_stride == batched.count * batched.a_stride &&
      looped.b_stride == batched.count * batched.b_stride) {
    batched.count *= std::exchange(looped.count, 1);
  } else if (looped.count > batched.count) {
    std::swap(looped, batched);
  }
  Gemm<T, Output> part = g;
  part.a_inner_stride = batched.a_stride;
  part.b_inner_stride = batched.b_stride;
  for (Index index = 0; index < looped.count && !call.has_failed(); ++index) {
    for (Index first = 0; first < batched.count; first += gemm_detail::kMaxBatches) {
      part.inner_batches = min(gemm_detail::kMaxBatches, batched.count - first);
      part.a = g.a + index * looped.a_stride + first * batched.a_stride;
      part.b = g.b + index * looped.b_stride + first * batched.b_stride;
      part.result = g.result + index * looped.result_stride + first * batched.result_stride;
      gemm_detail::run_batches(call, part, batched.result_stride);
    }
  }
}

}  // namespace
}  // namespace ingot::INGOT_ABI::cuda

#endif
