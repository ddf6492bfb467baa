// Fused attention: the scores never leave the chip, as the softmax is taken one tile at a time.
#ifndef INGOT_CUDA_ATTENTION_H
#define INGOT_CUDA_ATTENTION_H

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cuda/attention_tiles.h>
#include <ingot/cuda/frame.h>
#include <math.h>

namespace ingot::INGOT_ABI::cuda {

/// output = softmax(scale * query key' + mask) value, in float32 whatever T is. A row with every
/// key masked gives zeros. Strides count elements, and any size may be zero.
template <typename T>
struct Attention {
  Index batch = 1, heads = 1;
  Index key_heads = 1;  ///< Divides `heads`; consecutive query heads share one.
  Index queries = 0, keys = 0, head_size = 0;
  Index value_size = 0;  ///< At most kMaxValueSize; see `attention`.
  float scale = 1;
  bool causal = false;  ///< Query i sees keys 0 to i.
  const T* query = nullptr;
  const T* key = nullptr;
  const T* value = nullptr;
  T* output = nullptr;
  HeadStrides query_strides{}, key_strides{}, value_strides{}, output_strides{};
  const bool* keep_mask = nullptr;  ///< At most one of the two masks is set.
  const T* additive_mask = nullptr;
  HeadStrides mask_strides{};  ///< Zero where the mask is broadcast.
};

namespace attention_detail {

/// How the work is shared out. The heads that share keys are taken together, so that they share
/// their loads too: row `query * sharing + head` of such a family is that query of that head.
struct Schedule {
  Index families = 0;  ///< Over the whole batch.
  Index sharing = 1;
  Index rows = 0, row_tiles = 0;  ///< Of each family.
  /// With too few rows to fill the device, several blocks each take a run of a row's keys.
  Index runs = 1, keys_per_run = 0;
  /// Then, for each row and run: the weighted values, the largest score and the sum of the weights.
  float* partial = nullptr;
  bool is_aligned = false;

  constexpr Index blocks() const { return families * row_tiles * runs; }
  constexpr float* partial_of(Index row, Index run, Index value_size) const {
    return partial + (row * runs + run) * (value_size + 2);
  }
};

/// Where a row lies in the operands.
struct Row {
  Index query, query_offset, mask_offset, output_offset;
};

template <typename T>
__device__ Row locate_row(const Attention<T>& a, const Schedule& schedule, Index family,
                          Index row) {
  const Index batch = family / a.key_heads, query = row / schedule.sharing;
  const Index head = family % a.key_heads * schedule.sharing + row % schedule.sharing;
  const auto offset = [&](HeadStrides strides) {
    return batch * strides.batch + head * strides.head + query * strides.row;
  };
  return {query, offset(a.query_strides), offset(a.mask_strides), offset(a.output_strides)};
}

/// The amount to subtract from scores: their maximum, unless all so far are masked.
__device__ __forceinline__ float shift_for(float maximum) {
  return maximum == -INFINITY ? 0.0F : maximum;
}

__device__ __forceinline__ float normalize(float weighted, float total) {
  return total == 0 ? 0.0F : weighted / total;
}

/// What one block does: kRows rows for each group, against one run of keys.
template <typename T, int kRows, int kValueTiles>
class Task {
 public:
  static constexpr int kBlockRows = kGroups * kRows;

  struct Shared {
    TileRow left[kBlockRows];  ///< Queries, then weights.
    TileRow right[kTileSide];  ///< Keys, then values.
    Row rows[kBlockRows];
  };

  __device__ __forceinline__ Task(const Attention<T>& a, const Schedule& schedule, Shared& shared,
                                  Index block)
      : a_(a), schedule_(schedule), shared_(shared) {
    run_ = block % schedule.runs;
    family_ = block / schedule.runs % schedule.families;
    // Under a causal mask the last rows take longest, so they go first.
    const Index tile = schedule.row_tiles - 1 - block / schedule.runs / schedule.families;
    first_row_ = tile * kBlockRows;
    rows_ = static_cast<int>(ingot::min(kBlockRows, schedule.rows - first_row_));
#pragma unroll
    for (int i = 0; i < kRows; ++i) maximum_[i] = -INFINITY;
  }

  __device__ __forceinline__ void run() {
    __syncthreads();  // The block's last task is done with shared memory.
    // Spare rows repeat the last one, and are not stored.
    if (threadIdx.x < kBlockRows) {
      const Index row = first_row_ + ingot::min(threadIdx.x, rows_ - 1);
      shared_.rows[threadIdx.x] = locate_row(a_, schedule_, family_, row);
    }
    __syncthreads();
    const Index begin = run_ * schedule_.keys_per_run;
    Index end = ingot::min(a_.keys, begin + schedule_.keys_per_run);
    if (a_.causal) end = ingot::min(end, shared_.rows[kBlockRows - 1].query + 1);
    const T* key = a_.key + family_offset(a_.key_strides);
    const T* value = a_.value + family_offset(a_.value_strides);
    for (Index first = begin; first < end; first += kTileSide) {
      const auto keys = static_cast<int>(ingot::min(kTileSide, end - first));
      Quad<float> scores[kRows] = {};
      find_scores(scores, key + first * a_.key_strides.row, keys);
      mask(scores, first, keys);
      turn_into_weights(scores);
      add_values(scores, value + first * a_.value_strides.row, keys);
    }
    store();
  }

 private:
  __device__ __forceinline__ Index family_offset(HeadStrides strides) const {
    return family_ / a_.key_heads * strides.batch + family_ % a_.key_heads * strides.head;
  }

  __device__ __forceinline__ void load_right(const T* first, Index stride, TileBounds bounds) {
    load_tile<T, kTileSide / kGroups>(shared_.right, bounds,
                                      [=](int row) { return first + row * stride; });
  }

  /// The queries are loaded again for each tile of keys, since the weights take their place: three
  /// tiles would not fit the 48 KB of static shared memory.
  __device__ __forceinline__ void find_scores(Quad<float> (&scores)[kRows], const T* key,
                                              int keys) {
    const auto size = static_cast<int>(a_.head_size);
    for (int feature = 0; feature < size; feature += kTileSide) {
      __syncthreads();
      load_tile<T, kRows>(shared_.left, {rows_, feature, size, schedule_.is_aligned},
                          [&](int row) { return a_.query + shared_.rows[row].query_offset; });
      load_right(key, a_.key_strides.row, {keys, feature, size, schedule_.is_aligned});
      __syncthreads();
      const auto quads = static_cast<int>(ingot::min(kLanes, ceil_div(size - feature, 4)));
      if (group() * kRows < rows_) multiply_by_keys(scores, shared_.left, shared_.right, quads);
    }
  }

  __device__ __forceinline__ void mask(Quad<float> (&scores)[kRows], Index first, int keys) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Row& row = shared_.rows[group() * kRows + i];
      const Index seen = a_.causal ? ingot::min(keys, row.query + 1 - first) : keys;
      const Index mask_offset = row.mask_offset + first;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int key = lane() + kLanes * j;
        float score = scores[i].values[j] * a_.scale;
        if (key >= seen || (a_.keep_mask != nullptr && !a_.keep_mask[mask_offset + key])) {
          score = -INFINITY;
        } else if (a_.additive_mask != nullptr) {
          score += static_cast<float>(a_.additive_mask[mask_offset + key]);
        }
        scores[i].values[j] = score;
      }
    }
  }

  /// The online softmax: a larger maximum scales down all that came before. The maximum passes
  /// over a NaN, which reaches the output through its weight.
  __device__ __forceinline__ void turn_into_weights(Quad<float> (&scores)[kRows]) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float maximum = maximum_[i];
#pragma unroll
      for (int j = 0; j < 4; ++j) maximum = fmaxf(maximum, scores[i].values[j]);
      maximum = across_lanes(maximum, [](float x, float y) { return fmaxf(x, y); });
      const float shift = shift_for(maximum);
      const float decay = expf(maximum_[i] - shift);
      maximum_[i] = maximum;
      total_[i] *= decay;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        scores[i].values[j] = expf(scores[i].values[j] - shift);
        total_[i] += scores[i].values[j];
#pragma unroll
        for (int tile = 0; tile < kValueTiles; ++tile) sums_[tile][i].values[j] *= decay;
      }
    }
  }

  __device__ __forceinline__ void add_values(const Quad<float> (&weights)[kRows], const T* value,
                                             int keys) {
    const auto size = static_cast<int>(a_.value_size);
#pragma unroll
    for (int tile = 0; tile < kValueTiles; ++tile) {
      if (tile * kTileSide >= size) break;
      __syncthreads();
      if (tile == 0) {
#pragma unroll
        for (int i = 0; i < kRows; ++i) shared_.left[group() * kRows + i][lane()] = weights[i];
      }
      load_right(value, a_.value_strides.row, {keys, tile * kTileSide, size, schedule_.is_aligned});
      __syncthreads();
      if (group() * kRows < rows_) {
        multiply_by_values(sums_[tile], shared_.left, shared_.right, keys < kLanes ? keys : kLanes);
      }
    }
  }

  __device__ __forceinline__ void store() const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const float total = across_lanes(total_[i], [](float x, float y) { return x + y; });
      const int row = group() * kRows + i;
      if (row >= rows_) continue;
      if (schedule_.runs == 1) {
        T* output = a_.output + shared_.rows[row].output_offset;
        for_each_sum(i, [&](int feature, float sum) {
          output[feature] = static_cast<T>(normalize(sum, total));
        });
        continue;
      }
      float* partial =
          schedule_.partial_of(family_ * schedule_.rows + first_row_ + row, run_, a_.value_size);
      for_each_sum(i, [&](int feature, float sum) { partial[feature] = sum; });
      if (lane() == 0) {
        partial[a_.value_size] = maximum_[i];
        partial[a_.value_size + 1] = total;
      }
    }
  }

  template <typename Visit>
  __device__ __forceinline__ void for_each_sum(int i, Visit visit) const {
#pragma unroll
    for (int tile = 0; tile < kValueTiles; ++tile) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int feature = tile * kTileSide + 4 * lane() + j;
        if (feature < a_.value_size) visit(feature, sums_[tile][i].values[j]);
      }
    }
  }

  const Attention<T>& a_;
  const Schedule& schedule_;
  Shared& shared_;
  Index run_, family_, first_row_;
  int rows_;
  float maximum_[kRows];
  float total_[kRows] = {};  ///< Of the lane's own weights.
  Quad<float> sums_[kValueTiles][kRows] = {};
};

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {

/// How many blocks a multiprocessor's registers hold, with at most a few values spilled.
constexpr int resident_blocks(int quads_of_sums) {
  return quads_of_sums <= 4 ? 4 : quads_of_sums <= 8 ? 3 : 2;
}

template <typename T, int kRows, int kValueTiles>
__global__ void __launch_bounds__(kThreads, resident_blocks(kRows* kValueTiles))
    attend(const Attention<T> a, const Schedule schedule) {
  using BlockTask = Task<T, kRows, kValueTiles>;
  __shared__ typename BlockTask::Shared shared;
  for (Index block = blockIdx.x; block < schedule.blocks(); block += gridDim.x) {
    BlockTask(a, schedule, shared, block).run();
  }
}

/// One thread for each element of the output.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    join_runs(const Attention<T> a, const Schedule schedule) {
  const Index size = a.value_size, count = schedule.families * schedule.rows * size;
  const Index stride = Index{gridDim.x} * kThreads;
  for (Index item = Index{blockIdx.x} * kThreads + threadIdx.x; item < count; item += stride) {
    const Index row = item / size, feature = item % size;
    float maximum = -INFINITY, total = 0, weighted = 0;
    for (Index run = 0; run < schedule.runs; ++run) {
      maximum = fmaxf(maximum, schedule.partial_of(row, run, size)[size]);
    }
    for (Index run = 0; run < schedule.runs; ++run) {
      const float* partial = schedule.partial_of(row, run, size);
      const float decay = expf(partial[size] - shift_for(maximum));
      total += decay * partial[size + 1];
      weighted += decay * partial[feature];
    }
    const Row place = locate_row(a, schedule, row / schedule.rows, row % schedule.rows);
    a.output[place.output_offset + feature] = static_cast<T>(normalize(weighted, total));
  }
}

template <typename T>
bool has_aligned_quads(const T* data, HeadStrides strides, Index size) {
  return is_aligned(data, sizeof(Quad<T>)) &&
         (strides.batch | strides.head | strides.row | size) % 4 == 0;
}

/// Enough blocks that each multiprocessor has a few to switch between.
constexpr Index kBlocksPerMultiprocessor = 3;
constexpr Index kMaxRuns = 64;
/// For fewer keys, the launch that joins the runs would take longer than the runs save.
constexpr Index kMinKeysToSplit = 4 * kTileSide;

template <typename T>
Schedule schedule_for(const Attention<T>& a, Index block_rows, Index multiprocessors) {
  Schedule schedule;
  schedule.families = a.batch * a.key_heads;
  schedule.sharing = a.heads / a.key_heads;
  schedule.rows = a.queries * schedule.sharing;
  schedule.row_tiles = ceil_div(schedule.rows, block_rows);
  schedule.keys_per_run = a.causal ? ingot::min(a.keys, a.queries) : a.keys;
  if (const Index keys = schedule.keys_per_run; keys >= kMinKeysToSplit) {
    const Index wanted = ceil_div(kBlocksPerMultiprocessor * multiprocessors, schedule.blocks());
    schedule.keys_per_run = round_up(ceil_div(keys, ingot::min(wanted, kMaxRuns)), kTileSide);
    schedule.runs = ceil_div(keys, schedule.keys_per_run);
  }
  schedule.is_aligned = has_aligned_quads(a.query, a.query_strides, a.head_size) &&
                        has_aligned_quads(a.key, a.key_strides, a.head_size) &&
                        has_aligned_quads(a.value, a.value_strides, a.value_size);
  return schedule;
}

/// Tall tiles do the most arithmetic for each read of shared memory. One row for each group serves
/// when those would be mostly empty, as in decoding, or too few to give each multiprocessor one.
template <int kMaxValueSize, typename T>
void launch(Frame& call, const Attention<T>& a, Index multiprocessors) {
  static_assert(kMaxValueSize <= 256);
  constexpr int kValueTiles = ceil_div(kMaxValueSize, kTileSide);
  // A thread keeps at most 64 weighted values, which with the scores fill its registers.
  constexpr int kTallRows = kValueTiles <= 2 ? 8 : 4;
  if (a.batch == 0 || a.heads == 0 || a.queries == 0 || a.value_size == 0) return;
  Schedule schedule = schedule_for(a, kGroups * kTallRows, multiprocessors);
  const bool is_tall = schedule.rows > 2 * kGroups && schedule.blocks() >= multiprocessors;
  if (!is_tall) schedule = schedule_for(a, kGroups, multiprocessors);
  const Index rows = schedule.families * schedule.rows;
  if (schedule.runs > 1) {
    schedule.partial = call.scratch<float>(rows * schedule.runs * (a.value_size + 2));
  }
  call.launch(is_tall ? attend<T, kTallRows, kValueTiles> : attend<T, 1, kValueTiles>,
              {schedule.blocks(), kThreads}, a, schedule);
  if (schedule.runs > 1) {
    call.launch(join_runs<T>, {ceil_div(rows * a.value_size, kThreads), kThreads}, a, schedule);
  }
}

}  // namespace
}  // namespace attention_detail

namespace {

/// Only the kernels for `kMaxValueSize` are built, so give the least that is enough.
template <int kMaxValueSize, typename T>
void attention(Frame& call, const Attention<T>& a) {
  int multiprocessors = 0;
  const cudaError_t status = cudaDeviceGetAttribute(
      &multiprocessors, cudaDevAttrMultiProcessorCount, call.queue().device());
  if (call.proceed(check(status, "describe the device"))) {
    attention_detail::launch<kMaxValueSize>(call, a, multiprocessors);
  }
}

}  // namespace
}  // namespace ingot::INGOT_ABI::cuda

#endif
