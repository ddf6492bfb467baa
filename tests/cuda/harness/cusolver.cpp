// Stand-ins for cuSOLVER's decompositions, over the CPU's own. They negate every vector, since a
// caller must not count on signs.
#include <cusolverDn.h>
#include <ingot/decompositions.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "calls.h"
#include "memory.h"
#include "streams.h"
#include "violation.h"

namespace emulator {
namespace {

using ingot::Complex;
using ingot::Index;
using ingot::linear_algebra::RealOf;

struct SolverHandle {
  cudaStream_t stream = nullptr;
};
struct SolverOptions {};

constexpr int kWorkspaceElements = 64;

template <typename Body>
cusolverStatus_t solver_call(Body body) {
  return counted_call(CUSOLVER_STATUS_INTERNAL_ERROR, [&] {
    body();
    return CUSOLVER_STATUS_SUCCESS;
  });
}

/// cuSOLVER waits for the stream.
cusolverStatus_t solve(cusolverDnHandle_t handle, Work work) {
  return solver_call([&] {
    Stream& stream = stream_of(object_of<SolverHandle>(handle).stream);
    if (stream.capture) violation("cuSOLVER is called in a capture");
    enqueue(stream, std::move(work));
    synchronize(stream);
  });
}

template <typename T>
T* on_device(const char* what, void* data, Index count) {
  require_device_range(what, data, count * sizeof(T), current_device());
  return static_cast<T*>(data);
}

template <typename T>
void store_negated(const std::vector<T>& vectors, T* target) {
  std::ranges::transform(vectors, target, [](T x) { return -x; });
}

template <typename T>
void eigenvalues(void* data, void* values, int* info, Index size, Index matrices,
                 bool has_vectors) {
  T* a = on_device<T>("cuSOLVER's matrix", data, matrices * size * size);
  std::vector<T> vectors(matrices * size * size), work(matrices * size);
  std::vector<double> band(6 * work.size());
  ingot::Context alone(nullptr, nullptr);
  ingot::decompose_hermitian(alone, a,
                             on_device<RealOf<T>>("cuSOLVER's values", values, matrices * size),
                             vectors.data(), work.data(), band.data(), matrices, size, has_vectors);
  store_negated(vectors, a);
  std::fill_n(on_device<int>("cuSOLVER's info", info, matrices), matrices, 0);
}

template <typename T>
cusolverStatus_t singular_values(cusolverDnHandle_t handle, cusolverEigMode_t mode, bool is_thin,
                                 Index m, Index n, void* a, void* values, void* u, void* v,
                                 int* info, Index matrices) {
  if (m < n) violation("the harness knows no wide matrices");
  return solve(handle, [=] {
    const Index count = is_thin ? n : m;
    std::vector<T> left(matrices * m * count), right(matrices * n * n),
        work(matrices * n * (n + 2));
    std::vector<double> band(6 * matrices * n);
    ingot::Context alone(nullptr, nullptr);
    ingot::decompose_singular(alone, on_device<T>("cuSOLVER's matrix", a, matrices * m * n),
                              on_device<RealOf<T>>("cuSOLVER's values", values, matrices * n),
                              left.data(), right.data(), work.data(), band.data(), matrices, m, n,
                              mode == CUSOLVER_EIG_MODE_VECTOR ? count : 0);
    store_negated(left, on_device<T>("cuSOLVER's U", u, std::ssize(left)));
    store_negated(right, on_device<T>("cuSOLVER's V", v, std::ssize(right)));
    std::fill_n(on_device<int>("cuSOLVER's info", info, matrices), matrices, 0);
  });
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)

#define EMULATOR_LIFETIME(create_name, destroy_name, Pointer, Object)                   \
  cusolverStatus_t create_name(Pointer* handle) {                                       \
    return solver_call([&] { *handle = reinterpret_cast<Pointer>(create<Object>()); }); \
  }                                                                                     \
  cusolverStatus_t destroy_name(Pointer handle) {                                       \
    destroy<Object>(handle);                                                            \
    return CUSOLVER_STATUS_SUCCESS;                                                     \
  }
EMULATOR_LIFETIME(cusolverDnCreate, cusolverDnDestroy, cusolverDnHandle_t, SolverHandle)
EMULATOR_LIFETIME(cusolverDnCreateParams, cusolverDnDestroyParams, cusolverDnParams_t,
                  SolverOptions)
EMULATOR_LIFETIME(cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo, gesvdjInfo_t,
                  SolverOptions)

EMULATOR_LIFETIME(cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo, syevjInfo_t, SolverOptions)

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return solver_call([&] { object_of<SolverHandle>(handle).stream = stream; });
}

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t, cusolverDnParams_t,
                                                   cusolverEigMode_t, cublasFillMode_t, int64_t,
                                                   cudaDataType, const void*, int64_t, cudaDataType,
                                                   const void*, cudaDataType, size_t* bytes,
                                                   size_t* host_bytes, int64_t) {
  return solver_call([&] { *bytes = *host_bytes = kWorkspaceElements; });
}

cusolverStatus_t cusolverDnXsyevBatched(cusolverDnHandle_t handle, cusolverDnParams_t,
                                        cusolverEigMode_t mode, cublasFillMode_t, int64_t size,
                                        cudaDataType type, void* a, int64_t, cudaDataType,
                                        void* values, cudaDataType, void* workspace, size_t, void*,
                                        size_t, int* info, int64_t matrices) {
  return solve(handle, [=] {
    const auto decompose = type == CUDA_R_32F   ? eigenvalues<float>
                           : type == CUDA_R_64F ? eigenvalues<double>
                           : type == CUDA_C_32F ? eigenvalues<Complex<float>>
                                                : eigenvalues<Complex<double>>;
    on_device<char>("cuSOLVER's workspace", workspace, kWorkspaceElements);
    decompose(a, values, info, size, matrices, mode == CUSOLVER_EIG_MODE_VECTOR);
  });
}

#define EMULATOR_ROTATIONS(name, T, E, R)                                                          \
  cusolverStatus_t name##_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, cublasFillMode_t, int, \
                                     const E*, int, const R*, int* count, syevjInfo_t, int) {      \
    return solver_call([&] { *count = kWorkspaceElements; });                                      \
  }                                                                                                \
  cusolverStatus_t name(cusolverDnHandle_t handle, cusolverEigMode_t, cublasFillMode_t, int size,  \
                        E* a, int, R* values, E*, int, int* info, syevjInfo_t, int matrices) {     \
    return solve(handle, [=] { eigenvalues<T>(a, values, info, size, matrices, true); });          \
  }
EMULATOR_ROTATIONS(cusolverDnSsyevjBatched, float, float, float)
EMULATOR_ROTATIONS(cusolverDnDsyevjBatched, double, double, double)
EMULATOR_ROTATIONS(cusolverDnCheevjBatched, Complex<float>, cuComplex, float)
EMULATOR_ROTATIONS(cusolverDnZheevjBatched, Complex<double>, cuDoubleComplex, double)

#define EMULATOR_SINGULAR(letter, T, E, R)                                                         \
  cusolverStatus_t cusolverDn##letter##gesvdj_bufferSize(                                          \
      cusolverDnHandle_t, cusolverEigMode_t, int, int, int, const E*, int, const R*, const E*,     \
      int, const E*, int, int* count, gesvdjInfo_t) {                                              \
    return solver_call([&] { *count = kWorkspaceElements; });                                      \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##gesvdjBatched_bufferSize(                                   \
      cusolverDnHandle_t, cusolverEigMode_t, int m, int n, const E*, int, const R*, const E*, int, \
      const E*, int, int* count, gesvdjInfo_t, int) {                                              \
    if (m > 32 || n > 32) violation("cuSOLVER: a matrix of a batch is larger than 32");            \
    return solver_call([&] { *count = kWorkspaceElements; });                                      \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##gesvdj(                                                     \
      cusolverDnHandle_t handle, cusolverEigMode_t mode, int is_thin, int m, int n, E* a, int,     \
      R* values, E* u, int, E* v, int, E*, int, int* info, gesvdjInfo_t) {                         \
    return singular_values<T>(handle, mode, is_thin != 0, m, n, a, values, u, v, info, 1);         \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##gesvdjBatched(                                              \
      cusolverDnHandle_t handle, cusolverEigMode_t mode, int m, int n, E* a, int, R* values, E* u, \
      int, E* v, int, E*, int, int* info, gesvdjInfo_t, int matrices) {                            \
    return singular_values<T>(handle, mode, false, m, n, a, values, u, v, info, matrices);         \
  }
EMULATOR_SINGULAR(S, float, float, float)
EMULATOR_SINGULAR(D, double, double, double)
EMULATOR_SINGULAR(C, Complex<float>, cuComplex, float)
EMULATOR_SINGULAR(Z, Complex<double>, cuDoubleComplex, double)

// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
