// The functions of ingot/decompositions.h on a device, through cuSOLVER.
#ifndef INGOT_CUDA_DECOMPOSITIONS_H
#define INGOT_CUDA_DECOMPOSITIONS_H

#include <ingot/cuda/cusolver.h>
#include <ingot/cuda/reflections.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

namespace {
namespace matrix_detail {

/// cuSOLVER counts a batch's elements in ints, and takes each matrix from a block of its grid.
inline Index matrices_at_once(Index elements) {
  return max(min((Index{1} << 26) / elements, 16384), 1);
}

/// Copies each matrix at a size whose squares are safe.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    normalize(const T* a, T* scaled, double* units, Index matrices, Index elements) {
  using Block = Items<kItemThreads>::Team;
  Items<kItemThreads>::for_each(matrices, [&](Index matrix) {
    const Index first = matrix * elements + Block::member(), end = (matrix + 1) * elements;
    RealOf<T> largest = 0;
    for (Index at = first; at < end; at += kItemThreads)
      largest = greater(largest, pivot_size(a[at]));
    const RealOf<T> unit = unit_for(Block::reduce(largest, Maximum()));
    for (Index at = first; at < end; at += kItemThreads) scaled[at] = a[at] / T(unit);
    if (Block::member() == 0) units[matrix] = unit;
  });
}

/// Sets `is_spoiled` if any of `count` vectors is not of length one.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    measure_vectors(const T* vectors, Index count, Index size, int* is_spoiled) {
  using Warp = Items<32>::Team;
  constexpr double kSlack = sizeof(RealOf<T>) == sizeof(float) ? 3e-5 : 1e-12;
  Items<32>::for_each(count, [&](Index vector) {
    double sum = 0;
    for (Index at = Warp::member(); at < size; at += 32)
      sum += linear_algebra::squared_size(vectors[vector * size + at]);
    if (!(math::abs(Warp::reduce(sum, Sum()) - 1) < kSlack)) atomicExch(is_spoiled, 1);
  });
}

/// cuSOLVER's reflections underflow for some matrices of low rank, such as one of ones. The values
/// are then right, but the vectors are not orthonormal.
template <typename T>
bool are_spoiled(Frame& call, const T* vectors, Index count, Index size, int* flag) {
  clear_info(call, flag, 1);
  call.launch(measure_vectors<T>, Items<32>::grid(count), vectors, count, size, flag);
  return call.on_host(flag)[0] != 0;
}

/// Writes `count` unit vectors of `size` elements for each matrix.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    write_identities(T* vectors, Index matrices, Index count, Index size) {
  Items<>::for_each(matrices * count * size,
                    [&](Index at) { vectors[at] = T(at / size % count == at % size ? 1 : 0); });
}

/// What cuSOLVER has found, and where it goes. A hermitian matrix has no left vectors.
template <typename T>
struct Spectra {
  Index matrices, size;
  const int* info;
  const double* units;
  RealOf<T>* values;
  Blocks<const T> found_right = {}, found_left = {};
  Blocks<T> right = {}, left = {};
  Index left_count = 0;
};

/// A warp for each vector. Of a right one it makes the largest element positive, as the CPU does.
template <typename T>
__global__ void __launch_bounds__(kItemThreads) settle(KernelContext context, Spectra<T> s) {
  using Warp = Items<32>::Team;
  const Index count = ingot::max(s.size, s.left_count);
  Items<32>::for_each(s.matrices * count, [&](Index item) {
    const Index k = item % count, matrix = item / count;
    const bool has_right = k < s.size && s.right.start != nullptr;
    if (k < s.size && Warp::member() == 0) {
      if (s.info[matrix] != 0) context.raise("a decomposition did not converge");
      s.values[matrix * s.size + k] *= static_cast<RealOf<T>>(s.units[matrix]);
    }
    RealOf<T> least = 0, most = 0;
    for (Index at = Warp::member(); has_right && at < s.size; at += 32) {
      least = lesser(least, real_part(s.found_right.stored(matrix, k, at)));
      most = greater(most, real_part(s.found_right.stored(matrix, k, at)));
    }
    const bool flips = -Warp::reduce(least, Minimum()) > Warp::reduce(most, Maximum());
    const auto copy = [&](const Blocks<const T>& from, const Blocks<T>& to) {
      for (Index at = Warp::member(); at < to.row_stride; at += 32) {
        const T element = from.stored(matrix, k, at);
        to.stored(matrix, k, at) = flips ? -element : element;
      }
    };
    if (has_right) copy(s.found_right, s.right);
    if (k < s.left_count) copy(s.found_left, s.left);
  });
}

template <typename T>
void launch(Frame& call, const Spectra<T>& s) {
  call.launch(settle<T>, Items<32>::grid(s.matrices * max(s.size, s.left_count)),
              call.kernel_context(""), s);
}

}  // namespace matrix_detail

template <typename T>
void decompose_hermitian(Frame& call, T* a, linear_algebra::RealOf<T>* values, T* vectors,
                         T* /*work*/, double* band, Index matrices, Index size, bool has_vectors) {
  namespace detail = matrix_detail;
  const Index elements = size * size;
  if (matrices * elements == 0) return;
  const Index at_once = min(matrices, detail::matrices_at_once(elements));
  Carver memory;
  const Index scaled_at = memory.add<T>(at_once * elements), info_at = memory.add<int>(at_once + 1);
  auto* solver = call.library<Cusolver>(Library::kSolver);
  if (!memory.allocate(call)) return;
  T* scaled = memory.at<T>(scaled_at);
  int* info = memory.at<int>(info_at);
  for (Index first = 0; first < matrices && !call.has_failed(); first += at_once) {
    detail::Spectra<T> s = {min(at_once, matrices - first), size, info, band,
                            values + first * size};
    s.found_right = {scaled, elements, size};
    if (has_vectors) s.right = {vectors + first * elements, elements, size};
    const auto normalize = [&] {
      call.launch(detail::normalize<T>, Items<kItemThreads>::grid(s.matrices), a + first * elements,
                  scaled, band, s.matrices, elements);
    };
    normalize();
    call.proceed(
        solver->decompose_hermitian(call, scaled, s.values, info, s.matrices, size, has_vectors));
    if (has_vectors && detail::are_spoiled(call, scaled, s.matrices * size, size, info + at_once)) {
      normalize();
      call.proceed(solver->rotate_hermitian(call, scaled, s.values, info,
                                            static_cast<int>(s.matrices), static_cast<int>(size)));
    }
    detail::launch(call, s);
  }
}

template <typename T>
void decompose_singular(Frame& call, T* a, linear_algebra::RealOf<T>* values, T* left, T* right,
                        T* /*work*/, double* band, Index matrices, Index rows, Index columns,
                        Index left_count) {
  namespace detail = matrix_detail;
  const Index elements = rows * columns;
  if (matrices * elements == 0) {
    return call.launch(detail::write_identities<T>, Items<>::grid(matrices * left_count * rows),
                       left, matrices, left_count, rows);
  }
  const Index found = rows <= Cusolver::kMaxBatchedRows ? rows : max(left_count, columns);
  if (rows * found > INT32_MAX) {
    call.proceed(
        Error::make(ErrorCode::kInvalidInput, "a GPU decomposes matrices of under 2^31 elements"));
  }
  const Index at_once = min(matrices, detail::matrices_at_once(rows * found));
  Carver memory;
  const Index scaled_at = memory.add<T>(at_once * elements), info_at = memory.add<int>(at_once);
  const Index left_at = memory.add<T>(at_once * rows * found);
  const Index right_at = memory.add<T>(at_once * columns * columns);
  auto* solver = call.library<Cusolver>(Library::kSolver);
  if (!memory.allocate(call)) return;
  for (Index first = 0; first < matrices && !call.has_failed(); first += at_once) {
    const SingularProblem<T> p = {static_cast<int>(min(at_once, matrices - first)),
                                  static_cast<int>(rows),
                                  static_cast<int>(columns),
                                  static_cast<int>(found),
                                  left_count != 0,
                                  memory.at<T>(scaled_at),
                                  values + first * columns,
                                  memory.at<T>(left_at),
                                  memory.at<T>(right_at),
                                  memory.at<int>(info_at)};
    detail::Spectra<T> s = {p.matrices, columns, p.info, band, p.values};
    if (p.has_vectors) {
      s.found_right = {p.right, columns * columns, columns};
      s.found_left = {p.left, rows * found, rows};
      s.right = {right + first * columns * columns, columns * columns, columns};
      s.left = {left + first * rows * left_count, rows * left_count, rows};
      s.left_count = left_count;
    }
    call.launch(detail::normalize<T>, Items<kItemThreads>::grid(s.matrices), a + first * elements,
                p.a, band, s.matrices, elements);
    call.proceed(solver->decompose_singular(call, p));
    detail::launch(call, s);
  }
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
