// The function of ingot/matrix_exponential.h on a device, by the same method.
#ifndef INGOT_CUDA_MATRIX_EXPONENTIAL_H
#define INGOT_CUDA_MATRIX_EXPONENTIAL_H

#include <ingot/cuda/items.h>
#include <ingot/real_or_complex.h>
#include <ingot/taylor_series.h>
#include <math.h>

#include <utility>

namespace ingot::INGOT_ABI::cuda {

namespace {
namespace exponential_detail {

using linear_algebra::kTaylorPowers;
using linear_algebra::RealOf;

/// The host does not know how many squarings a matrix needs. So many get the whole device, which
/// serves norms of some thousands, and any more get a block.
constexpr int kWideSquarings = 12;

struct Squares {
  Index matrices, size;

  INGOT_HOST_DEVICE Index elements() const { return matrices * size * size; }

  /// Element `at` of the batch's products.
  template <typename T>
  __device__ T product(const T* a, const T* b, Index at) const {
    const T* row = a + at / size * size;
    const T* column = b + at / (size * size) * size * size + at % size;
    T sum(0);
#pragma unroll 4
    for (Index k = 0; k < size; ++k) sum = sum + row[k] * column[k * size];
    return sum;
  }
};

/// A matrix that is not finite becomes NaN.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    scale_down(Squares squares, const T* a, T* scaled, int* squarings) {
  using Warp = Items<32>::Team;
  using Real = RealOf<T>;
  Items<32>::for_each(squares.matrices, [&](Index matrix) {
    const Index size = squares.size, first = matrix * size * size;
    double norm = 0;
    for (Index column = Warp::member(); column < size; column += 32) {
      double sum = 0;
#pragma unroll 8
      for (Index row = 0; row < size; ++row)
        sum += linear_algebra::pivot_size(a[first + row * size + column]);
      norm = greater(norm, sum);
    }
    const double excess = Warp::reduce(norm, Maximum()) / linear_algebra::kMostTaylorNorm<Real>;
    const int count = excess > 1 && math::is_finite(excess) ? ilogb(excess) + 1 : 0;
    const T scale(static_cast<Real>(math::is_finite(excess) ? ldexp(1.0, -count) : kNan));
#pragma unroll 8
    for (Index at = first + Warp::member(); at < first + size * size; at += 32)
      scaled[at] = a[at] * scale;
    if (Warp::member() == 0) squarings[matrix] = count;
  });
}

/// A multiple of the identity, and of each of the lower powers.
template <typename T>
struct Terms {
  RealOf<T> factors[kTaylorPowers] = {};
  const T* powers = nullptr;
};

/// result = a b + terms, where either part may be absent.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    multiply_add(Squares squares, const T* a, const T* b, Terms<T> terms, T* result) {
  Items<>::for_each(squares.elements(), [&](Index at) {
    T sum = a == nullptr ? T(0) : squares.product(a, b, at);
    if (terms.powers != nullptr) {
#pragma unroll
      for (int k = kTaylorPowers - 1; k > 0; --k)
        sum = sum + T(terms.factors[k]) * terms.powers[(k - 1) * squares.elements() + at];
      if (at / squares.size % squares.size == at % squares.size) sum = sum + T(terms.factors[0]);
    }
    result[at] = sum;
  });
}

template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    square(Squares squares, const int* squarings, int turn, const T* a, T* result) {
  Items<>::for_each(squares.elements(), [&](Index at) {
    const bool is_needed = turn < squarings[at / (squares.size * squares.size)];
    result[at] = is_needed ? squares.product(a, a, at) : a[at];
  });
}

template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    square_further(Squares squares, const int* squarings, T* a, T* spare) {
  using Block = Items<kItemThreads>::Team;
  Items<kItemThreads>::for_each(squares.matrices, [&](Index matrix) {
    const Index count = squares.size * squares.size, first = matrix * count + Block::member();
    for (int turn = kWideSquarings; turn < squarings[matrix]; ++turn) {
      for (Index at = first; at < (matrix + 1) * count; at += kItemThreads)
        spare[at] = squares.product(a, a, at);
      Block::wait();
      for (Index at = first; at < (matrix + 1) * count; at += kItemThreads) a[at] = spare[at];
      Block::wait();
    }
  });
}

}  // namespace exponential_detail

template <typename T>
void exponentiate(Frame& call, T* a, T* work, Index matrices, Index size) {
  namespace detail = exponential_detail;
  using linear_algebra::kTaylorPowers;
  using linear_algebra::kTaylorTerms;
  static_assert(kTaylorTerms / kTaylorPowers % 2 == 1 && detail::kWideSquarings % 2 == 0,
                "the result has to end in `a`");
  const detail::Squares squares = {matrices, size};
  if (squares.elements() == 0) return;
  const Grid grid = Items<>::grid(squares.elements());
  const auto power = [&](int exponent) { return work + (exponent - 1) * squares.elements(); };
  int* squarings = call.scratch<int>(matrices);
  call.launch(detail::scale_down<T>, Items<32>::grid(matrices), squares, a, power(1), squarings);
  for (int k = 2; k <= kTaylorPowers; ++k) {
    call.launch(detail::multiply_add<T>, grid, squares, power(k - 1), power(1), detail::Terms<T>(),
                power(k));
  }
  constexpr auto kFactors = linear_algebra::inverse_factorials();
  T *sum = power(kTaylorPowers + 1), *next = a;
  for (int first = kTaylorTerms - kTaylorPowers; first >= 0; first -= kTaylorPowers) {
    detail::Terms<T> terms;
    terms.powers = work;
    for (int k = 0; k < kTaylorPowers; ++k)
      terms.factors[k] = static_cast<linear_algebra::RealOf<T>>(kFactors[first + k]);
    call.launch(detail::multiply_add<T>, grid, squares,
                first + kTaylorPowers == kTaylorTerms ? nullptr : sum, power(kTaylorPowers), terms,
                next);
    std::swap(sum, next);
  }
  for (int turn = 0; turn < detail::kWideSquarings; ++turn) {
    call.launch(detail::square<T>, grid, squares, squarings, turn, sum, next);
    std::swap(sum, next);
  }
  call.launch(detail::square_further<T>, Items<kItemThreads>::grid(matrices), squares, squarings, a,
              next);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
