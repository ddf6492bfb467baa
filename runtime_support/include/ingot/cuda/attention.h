// Fused attention: the scores never leave the chip, as the softmax is taken one tile at a time.
#ifndef INGOT_CUDA_ATTENTION_H
#define INGOT_CUDA_ATTENTION_H

#include <ingot/cuda/attention_floats.h>
#include <ingot/cuda/attention_tensor_cores.h>
#include <ingot/cuda/group.h>

namespace ingot::INGOT_ABI::cuda {

namespace attention_detail {

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {

/// How many blocks a multiprocessor's registers hold.
constexpr int resident_blocks(int quads_of_sums) { return quads_of_sums <= 2 ? 3 : 2; }

template <typename T, int kRows, int kValueTiles>
__global__ void __launch_bounds__(kThreads, resident_blocks(kRows* kValueTiles))
    attend_in_floats(const Attention<T> a, const Schedule schedule) {
  using Task = FloatTask<T, kRows, kValueTiles>;
  __shared__ typename Task::Shared shared;
  Task(a, schedule, shared, blockIdx.x).run();
}

template <typename Task, typename T>
__global__ void __launch_bounds__(Task::kThreads)
    attend_on_tensor_cores(const Attention<T> a, const Schedule schedule) {
  __shared__ Row places[Task::kBlockRows];
  Task(a, schedule, places, blockIdx.x).run();
}

/// A warp for each row.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    join_runs(const Attention<T> a, const Schedule schedule) {
  using Warp = Group<32, int>;
  const Index row = Warp::number();
  const auto size = static_cast<int>(a.value_size), runs = static_cast<int>(schedule.runs);
  const Row place = locate_row(a, schedule, row / schedule.rows, row % schedule.rows);
  await_inputs();
  if (row >= schedule.families * schedule.rows) return;
  const float* partials = schedule.partial_of(row, 0, size);
  const bool has_run = Warp::member() < runs;
  const float* own = partials + Warp::member() * (size + 2) + size;
  const float own_maximum = has_run ? own[0] : -INFINITY, own_total = has_run ? own[1] : 0;
  const float decay = expf(own_maximum - shift_for(Warp::reduce(own_maximum, Maximum())));
  const float total = Warp::reduce(decay * own_total, Sum());
  for (int first = 0; first < size; first += 32) {
    const int feature = first + Warp::member() < size ? first + Warp::member() : size - 1;
    float weighted = 0;
#pragma unroll 4
    for (int run = 0; run < runs; ++run)
      weighted += __shfl_sync(0xffffffffU, decay, run) * partials[run * (size + 2) + feature];
    if (first + Warp::member() < size)
      a.output[place.output_offset + feature] = normalize(a, weighted, total);
  }
}

template <typename T>
bool has_aligned_runs(const Attention<T>& a, int elements) {
  const auto is_whole = [&](const T* data, HeadStrides strides, Index size) {
    return is_aligned(data, elements * sizeof(T)) &&
           (strides.batch | strides.head | strides.row | size) % elements == 0;
  };
  return is_whole(a.query, a.query_strides, a.head_size) &&
         is_whole(a.key, a.key_strides, a.head_size) &&
         is_whole(a.value, a.value_strides, a.value_size) &&
         is_whole(a.output, a.output_strides, a.value_size);
}

/// One for each lane of `join_runs`.
constexpr Index kMaxRuns = 32;

/// What a block of a kernel takes at a time, and the nanoseconds that an H100 needs for that.
struct Pace {
  Index rows, keys;
  double time;
  double idle_steps;  ///< What starting and storing come to.
};

struct Plan {
  Schedule schedule;
  double time = 0;
};

/// With the number of runs that takes the least time.
template <typename T>
Plan plan_for(const Attention<T>& a, Pace pace, Index multiprocessors) {
  Schedule schedule;
  schedule.families = a.batch * a.key_heads;
  schedule.sharing = a.heads / a.key_heads;
  schedule.rows = a.queries * schedule.sharing;
  schedule.row_tiles = ceil_div(schedule.rows, pace.rows);
  schedule.is_aligned = has_aligned_runs(a, 4);
  const Index steps = ceil_div(a.causal ? ingot::min(a.keys, a.queries) : a.keys, pace.keys);
  const auto outputs = static_cast<double>(schedule.families * schedule.rows * a.value_size);
  Plan best;
  for (Index runs = 1; runs == 1 || runs <= ingot::min(steps, kMaxRuns); ++runs) {
    schedule.runs = runs;
    const double joining = runs == 1 ? 0 : 2500 + 0.003 * outputs * static_cast<double>(runs);
    // A block that is alone on its multiprocessor leaves it waiting for memory part of the time.
    const auto waves = static_cast<double>(ceil_div(schedule.blocks(), multiprocessors)) + 0.25;
    const double time =
        waves * (static_cast<double>(ceil_div(steps, runs)) + pace.idle_steps) * pace.time +
        joining;
    if (runs == 1 || time < best.time) best = {schedule, time};
  }
  return best;
}

template <typename T>
void launch(Frame& call, void (*kernel)(Attention<T>, Schedule), const Attention<T>& a,
            Schedule schedule, int shared_bytes) {
  const Index rows = schedule.families * schedule.rows;
  if (schedule.runs > 1) {
    schedule.partial = call.scratch<float>(rows * schedule.runs * (a.value_size + 2));
  }
  call.launch(kernel, {schedule.blocks(), kThreads, shared_bytes, /*strides=*/false}, a, schedule);
  if (schedule.runs > 1) {
    call.launch(join_runs<T>, {ceil_div(rows, kThreads / 32), kThreads, 0, /*strides=*/false}, a,
                schedule);
  }
}

/// False if they do not suit the device or the operands.
template <int kFeatures, typename T>
bool try_tensor_cores(Frame& call, const Attention<T>& a) {
  using Tall = TensorCoreTask<T, kFeatures, 1>;
  using Wide = TensorCoreTask<T, kFeatures, 4>;
  const DeviceFacts device = call.device();
  if ((sizeof(T) == 4 && !device.has_fast_tf32()) || !has_aligned_runs(a, 16 / sizeof(T)) ||
      call.architecture_of(attend_on_tensor_cores<Tall, T>) < 80)
    return false;
  const double time = kFeatures * (sizeof(T) == 4 ? 20 : 6);
  const Plan tall = plan_for(a, {Tall::kBlockRows, Tall::kKeys, time, 2.2}, device.multiprocessors);
  const Plan wide =
      plan_for(a, {Wide::kBlockRows, Wide::kKeys, 1.55 * time, 0.6}, device.multiprocessors);
  if (wide.time < tall.time && device.has_shared_memory(Wide::kSharedBytes)) {
    launch(call, attend_on_tensor_cores<Wide, T>, a, wide.schedule, Wide::kSharedBytes);
  } else {
    launch(call, attend_on_tensor_cores<Tall, T>, a, tall.schedule, Tall::kSharedBytes);
  }
  return true;
}

/// Tall tiles do the most arithmetic for each read of shared memory. One row for each group serves
/// when those would be mostly empty, as in decoding, or too few to give each multiprocessor one.
template <int kValueTiles, typename T>
void use_floats(Frame& call, const Attention<T>& a) {
  // A thread keeps at most 64 weighted values, which with the scores fill its registers.
  constexpr int kTallRows = kValueTiles <= 2 ? 8 : 4;
  const Index multiprocessors = call.device().multiprocessors;
  const auto plan = [&](int rows) {
    const double time = static_cast<double>(a.head_size + a.value_size) * (11 + 2.7 * rows);
    return plan_for(a, {kGroups * rows, kTileSide, time, 1}, multiprocessors);
  };
  const Plan tall = plan(kTallRows), flat = plan(1);
  if (flat.time < tall.time) {
    launch(call, attend_in_floats<T, 1, kValueTiles>, a, flat.schedule, 0);
  } else {
    launch(call, attend_in_floats<T, kTallRows, kValueTiles>, a, tall.schedule, 0);
  }
}

}  // namespace
}  // namespace attention_detail

namespace {

/// Only the kernels for these bounds are built, so give the least that are enough.
template <int kMaxHeadSize, int kMaxValueSize, typename T>
void attention(Frame& call, const Attention<T>& a) {
  namespace detail = attention_detail;
  static_assert(kMaxValueSize <= 256);
  if (a.batch == 0 || a.heads == 0 || a.queries == 0 || a.value_size == 0) return;
  constexpr auto kFeatures = static_cast<int>(round_up(max(kMaxHeadSize, kMaxValueSize), 32));
  if constexpr (kFeatures <= 128) {
    if (detail::try_tensor_cores<kFeatures>(call, a)) return;
  }
  detail::use_floats<ceil_div(kMaxValueSize, detail::kTileSide)>(call, a);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
