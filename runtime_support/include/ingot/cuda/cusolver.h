// cuSOLVER's eigenvalue and singular value decompositions, of dense batches stored by columns.
#ifndef INGOT_CUDA_CUSOLVER_H
#define INGOT_CUDA_CUSOLVER_H

#include <cusolverDn.h>
#include <ingot/cuda/frame.h>
#include <ingot/real_or_complex.h>

#include <type_traits>
#include <vector>

#if CUSOLVER_VERSION < 11702
#error "this model needs the cuSOLVER of CUDA 12.8 or later"
#endif

namespace ingot::INGOT_ABI::cuda {

inline Error check(cusolverStatus_t status, const char* action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return {};
  clear_last_error();
  return Error::make(
      status == CUSOLVER_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
      "cuSOLVER cannot %s: error %d", action, static_cast<int>(status));
}

template <typename T>
struct SolverOf;

#define INGOT_SOLVER(Type, LibraryType, letter, kind, tag)                                 \
  template <>                                                                              \
  struct SolverOf<Type> {                                                                  \
    using Element = LibraryType;                                                           \
    static constexpr cudaDataType kType = tag;                                             \
    static constexpr auto kMeasureOne = cusolverDn##letter##gesvdj_bufferSize;             \
    static constexpr auto kOne = cusolverDn##letter##gesvdj;                               \
    static constexpr auto kMeasureAll = cusolverDn##letter##gesvdjBatched_bufferSize;      \
    static constexpr auto kMeasureTurns = cusolverDn##letter##kind##evjBatched_bufferSize; \
    static constexpr auto kTurn = cusolverDn##letter##kind##evjBatched;                    \
    static constexpr auto kAll = cusolverDn##letter##gesvdjBatched;                        \
  };
INGOT_SOLVER(float, float, S, sy, CUDA_R_32F)
INGOT_SOLVER(double, double, D, sy, CUDA_R_64F)
INGOT_SOLVER(Complex<float>, cuComplex, C, he, CUDA_C_32F)
INGOT_SOLVER(Complex<double>, cuDoubleComplex, Z, he, CUDA_C_64F)
#undef INGOT_SOLVER

/// `left_count` columns of U and all of V, for `rows` >= `columns`. Both need memory even where
/// `has_vectors` is not set.
template <typename T>
struct SingularProblem {
  int matrices, rows, columns, left_count;
  bool has_vectors;
  T* a;
  linear_algebra::RealOf<T>* values;
  T* left;
  T* right;
  int* info;
};

/// What a queue keeps for cuSOLVER. Its calls wait for the device. They leave in `info` a number
/// that is not zero for each matrix that did not converge.
class Cusolver {
 public:
  /// Matrices up to this size go in one launch, which gives all columns of U.
  static constexpr Index kMaxBatchedRows = 32;

  Error open() {
    cusolverStatus_t status = cusolverDnCreate(handle_.receive<cusolverDnDestroy>());
    if (status == CUSOLVER_STATUS_SUCCESS)
      status = cusolverDnCreateParams(options_.receive<cusolverDnDestroyParams>());
    if (status == CUSOLVER_STATUS_SUCCESS)
      status = cusolverDnCreateGesvdjInfo(jacobi_.receive<cusolverDnDestroyGesvdjInfo>());
    if (status == CUSOLVER_STATUS_SUCCESS)
      status = cusolverDnCreateSyevjInfo(turns_.receive<cusolverDnDestroySyevjInfo>());
    return check(status, "start");
  }

  /// Leaves the vectors in `a`.
  template <typename T>
  Error decompose_hermitian(Frame& call, T* a, linear_algebra::RealOf<T>* values, int* info,
                            Index matrices, Index size, bool has_vectors) {
    constexpr cudaDataType kType = SolverOf<T>::kType;
    constexpr cudaDataType kRealType = SolverOf<linear_algebra::RealOf<T>>::kType;
    if (Error error = use_stream(call)) return error;
    std::size_t bytes = 0, host_bytes = 0;
    if (Error error = check(
            cusolverDnXsyevBatched_bufferSize(
                handle_.get(), options_.get(), mode_for(has_vectors), CUBLAS_FILL_MODE_LOWER, size,
                kType, a, size, kRealType, values, kType, &bytes, &host_bytes, matrices),
            "plan an eigenvalue decomposition")) {
      return error;
    }
    void* workspace = call.scratch<std::byte>(static_cast<Index>(bytes));
    if (call.has_failed()) return call.failure();
    if (host_bytes > host_workspace_.size()) host_workspace_.resize(host_bytes);
    return check(cusolverDnXsyevBatched(handle_.get(), options_.get(), mode_for(has_vectors),
                                        CUBLAS_FILL_MODE_LOWER, size, kType, a, size, kRealType,
                                        values, kType, workspace, bytes, host_workspace_.data(),
                                        host_bytes, info, matrices),
                 "find eigenvalues");
  }

  /// The same, with vectors, by Jacobi's rotations. That is slower for all but small matrices.
  template <typename T>
  Error rotate_hermitian(Frame& call, T* data, linear_algebra::RealOf<T>* values, int* info,
                         int matrices, int size) {
    using Solver = SolverOf<T>;
    if (Error error = use_stream(call)) return error;
    auto* a = reinterpret_cast<typename Solver::Element*>(data);
    int count = 0;
    if (Error error =
            check(Solver::kMeasureTurns(handle_.get(), mode_for(true), CUBLAS_FILL_MODE_LOWER, size,
                                        a, size, values, &count, turns_.get(), matrices),
                  "plan an eigenvalue decomposition")) {
      return error;
    }
    auto* workspace = call.scratch<typename Solver::Element>(count);
    if (call.has_failed()) return call.failure();
    return check(Solver::kTurn(handle_.get(), mode_for(true), CUBLAS_FILL_MODE_LOWER, size, a, size,
                               values, workspace, count, info, turns_.get(), matrices),
                 "find eigenvalues");
  }

  template <typename T>
  Error decompose_singular(Frame& call, const SingularProblem<T>& p) {
    using Solver = SolverOf<T>;
    using Element = typename Solver::Element;
    if (Error error = use_stream(call)) return error;
    auto *a = reinterpret_cast<Element*>(p.a), *u = reinterpret_cast<Element*>(p.left),
         *v = reinterpret_cast<Element*>(p.right);
    const cusolverEigMode_t mode = mode_for(p.has_vectors);
    const bool is_batched = p.rows <= kMaxBatchedRows;
    const int m = p.rows, n = p.columns, is_thin = p.left_count < m ? 1 : 0;
    int count = 0;
    cusolverStatus_t status =
        is_batched ? Solver::kMeasureAll(handle_.get(), mode, m, n, a, m, p.values, u, m, v, n,
                                         &count, jacobi_.get(), p.matrices)
                   : Solver::kMeasureOne(handle_.get(), mode, is_thin, m, n, a, m, p.values, u, m,
                                         v, n, &count, jacobi_.get());
    if (Error error = check(status, "plan a singular value decomposition")) return error;
    auto* workspace = call.scratch<Element>(count);
    if (call.has_failed()) return call.failure();
    if (is_batched) {
      status = Solver::kAll(handle_.get(), mode, m, n, a, m, p.values, u, m, v, n, workspace, count,
                            p.info, jacobi_.get(), p.matrices);
    }
    for (Index k = 0; !is_batched && k < p.matrices && status == CUSOLVER_STATUS_SUCCESS; ++k) {
      status = Solver::kOne(handle_.get(), mode, is_thin, m, n, a + k * m * n, m, p.values + k * n,
                            u + k * m * p.left_count, m, v + k * n * n, n, workspace, count,
                            p.info + k, jacobi_.get());
    }
    return check(status, "find singular values");
  }

 private:
  static cusolverEigMode_t mode_for(bool has_vectors) {
    return has_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  }

  Error use_stream(const Frame& call) const {
    return check(cusolverDnSetStream(handle_.get(), call.stream()), "use the stream");
  }

  Owned<cusolverDnHandle_t> handle_;
  Owned<cusolverDnParams_t> options_;
  Owned<gesvdjInfo_t> jacobi_;
  Owned<syevjInfo_t> turns_;
  std::vector<char> host_workspace_;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
