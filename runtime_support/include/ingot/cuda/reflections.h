// The functions of ingot/reflections.h on a device. Matrices are stored by columns.
#ifndef INGOT_CUDA_REFLECTIONS_H
#define INGOT_CUDA_REFLECTIONS_H

#include <ingot/cuda/linear_algebra.h>
#include <math.h>

namespace ingot::INGOT_ABI::cuda {

namespace {
namespace matrix_detail {

/// x -= scale v v* x, over the elements from `first`. A thread keeps to the same elements whatever
/// `first` is, so one reflection may follow another without a barrier.
template <typename Team, typename T>
__device__ void reflect(const T* v, T scale, T* x, Index first, Index length) {
  const Index start = first + floor_mod(Team::member() - first, Team::kMembers);
  T dot(0);
#pragma unroll 4
  for (Index at = start; at < length; at += Team::kMembers) dot = dot + conjugate(v[at]) * x[at];
  const T factor = scale * Team::reduce(dot, Sum());
#pragma unroll 4
  for (Index at = start; at < length; at += Team::kMembers) x[at] = x[at] - factor * v[at];
}

/// The power of two at or below `largest`, which brings it to a size whose square is safe.
template <typename Real>
__device__ Real unit_for(Real largest) {
  if (largest == 0 || !math::is_finite(largest)) return 1;
  return static_cast<Real>(ldexp(1.0, ilogb(static_cast<double>(largest))));
}

/// As linear_algebra::make_reflection. Every member gets the scale and the multiple.
template <typename Team, typename T>
__device__ RealOf<T> make_reflection(T* x, Index length, T& scale) {
  using Real = RealOf<T>;
  Real largest = 0;
  for (Index at = 1 + Team::member(); at < length; at += Team::kMembers)
    largest = greater(largest, pivot_size(x[at]));
  largest = Team::reduce(largest, Maximum());
  const bool is_done = largest == 0 && x[0] == T(real_part(x[0]));
  const Real unit = unit_for(greater(largest, pivot_size(x[0])));
  const T first = x[0] / T(unit);
  double sum = 0;
  for (Index at = Team::member(); at < length; at += Team::kMembers)
    sum += linear_algebra::squared_size(x[at] / T(unit));
  const auto norm = static_cast<Real>(math::sqrt(Team::reduce(sum, Sum())));
  const Real image = is_done ? real_part(first) : -math::copysign(norm, real_part(first));
  scale = is_done ? T(0) : (T(image) - first) / T(image);
  Team::wait();
  for (Index at = Team::member(); at < (is_done ? 1 : length); at += Team::kMembers)
    x[at] = at == 0 ? T(1) : x[at] / T(unit) / (first - T(image));
  Team::wait();
  return image * unit;
}

/// Makes the reflections of columns `first` to `end`, and applies them among those.
template <typename T, int kTeam>
__global__ void __launch_bounds__(Items<kTeam>::kThreads)
    factor_qr_panel(T* a, T* scales, T* diagonal, Index matrices, Index rows, Index columns,
                    Index first, Index end) {
  using Team = typename Items<kTeam>::Team;
  Items<kTeam>::for_each(matrices, [&](Index matrix) {
    for (Index k = first; k < end; ++k) {
      T* v = a + (matrix * columns + k) * rows;
      T scale(0);
      const RealOf<T> image = make_reflection<Team>(v + k, rows - k, scale);
      if (Team::member() == 0) {
        scales[matrix * ingot::min(rows, columns) + k] = scale;
        diagonal[matrix * ingot::min(rows, columns) + k] = T(image);
      }
      for (Index later = 1 + Team::member() / 32; k + later < end; later += kTeam / 32)
        reflect<Group<32, Index>>(v, conjugate(scale), v + later * rows, k, rows);
      Team::wait();
    }
  });
}

/// Reflections `first` to `end` of each matrix, and the columns that they act on.
template <typename T>
struct Reflecting {
  Blocks<const T> vectors;
  const T* scales;
  Index scales_stride;
  Blocks<T> targets;
  Index matrices, rows, columns, first, end;
  bool is_adjoint;
  bool is_identity = false;  ///< If so, a column is left alone by the reflections after its own.
};

template <typename T, int kTeam>
__global__ void __launch_bounds__(kItemThreads) reflect_columns(Reflecting<T> r) {
  Items<kTeam>::for_each(r.matrices * r.columns, [&](Index item) {
    const Index column = item % r.columns, matrix = item / r.columns;
    const Index end = r.is_identity ? ingot::min(r.end, column + 1) : r.end;
    for (Index step = r.first; step < end; ++step) {
      const Index k = r.is_adjoint ? step : r.first + end - 1 - step;
      const T scale = r.scales[matrix * r.scales_stride + k];
      reflect<typename Items<kTeam>::Team>(&r.vectors.stored(matrix, k, 0),
                                           r.is_adjoint ? conjugate(scale) : scale,
                                           &r.targets.stored(matrix, column, 0), k, r.rows);
    }
  });
}

template <typename T>
void launch(Frame& call, const Reflecting<T>& r) {
  const Index count = r.matrices * r.columns;
  if (r.rows <= 2 * kMaxWarpRows) {
    call.launch(reflect_columns<T, 32>, Items<32>::grid(count), r);
  } else {
    call.launch(reflect_columns<T, kItemThreads>, Items<kItemThreads>::grid(count), r);
  }
}

}  // namespace matrix_detail

template <typename T>
void factor_qr(Frame& call, T* data, T* scales, T* diagonal, Index matrices, Index rows,
               Index columns) {
  namespace detail = matrix_detail;
  const detail::Blocks<T> a = {data, rows * columns, rows};
  const Index steps = min(rows, columns);
  const bool is_small = rows <= detail::kMaxWarpRows / 4;
  for (Index first = 0, end = 0; first < steps; first = end) {
    end = min(first + detail::kPanelThreads / 32, steps);
    call.launch(is_small ? detail::factor_qr_panel<T, 32>
                         : detail::factor_qr_panel<T, detail::kPanelThreads>,
                is_small ? Items<32>::grid(matrices) : Items<detail::kPanelThreads>::grid(matrices),
                data, scales, diagonal, matrices, rows, columns, first, end);
    detail::launch(call, detail::Reflecting<T>{a.read(), scales, steps, a.from(end, 0), matrices,
                                               rows, columns - end, first, end, true});
  }
}

template <typename T>
void apply_reflections(Frame& call, const T* vectors, const T* scales, T* b, Index matrices,
                       Index count, Index rows, Index columns, bool is_adjoint, bool is_identity) {
  matrix_detail::launch(call, matrix_detail::Reflecting<T>{{vectors, count * rows, rows},
                                                           scales,
                                                           count,
                                                           {b, rows * columns, rows},
                                                           matrices,
                                                           rows,
                                                           columns,
                                                           0,
                                                           count,
                                                           is_adjoint,
                                                           is_identity && !is_adjoint});
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
