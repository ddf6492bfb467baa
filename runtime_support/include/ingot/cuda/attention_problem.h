// What the kernels of attention share: the arguments, and how the work is shared out.
#ifndef INGOT_CUDA_ATTENTION_PROBLEM_H
#define INGOT_CUDA_ATTENTION_PROBLEM_H

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/cuda/frame.h>
#include <math.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

/// output = softmax(scale * query key' + mask) value, with sums in float32 whatever T is. Strides
/// count elements, and any size may be zero.
template <typename T>
struct Attention {
  Index batch = 1, heads = 1;
  Index key_heads = 1;  ///< Divides `heads`; consecutive query heads share one.
  Index queries = 0, keys = 0, head_size = 0;
  Index value_size = 0;  ///< At most kMaxValueSize; see `attention`.
  float scale = 1;
  bool causal = false;               ///< Query i sees keys 0 to i.
  bool hidden_rows_are_nan = false;  ///< If not, a row with every key masked gives zeros.
  const T* query = nullptr;
  const T* key = nullptr;
  const T* value = nullptr;
  T* output = nullptr;
  HeadStrides query_strides{}, key_strides{}, value_strides{}, output_strides{};
  const bool* keep_mask = nullptr;  ///< At most one of the two masks is set.
  const T* additive_mask = nullptr;
  HeadStrides mask_strides{};  ///< Zero where the mask is broadcast.
  /// If set, each row, in the order of a Schedule, sees only the keys before its element of this.
  /// A mask has to hide the others as well.
  const std::int64_t* key_limits = nullptr;
};

namespace attention_detail {

/// How the work is shared out. The heads that share keys are taken together, so that they share
/// their loads too: row `query * sharing + head` of such a family is that query of that head.
struct Schedule {
  Index families = 0;  ///< Over the whole batch.
  Index sharing = 1;
  Index rows = 0, row_tiles = 0;  ///< Of each family.
  /// With too few rows to fill the device, several blocks each take a run of a row's keys.
  Index runs = 1;
  /// Then, for each row and run: the weighted values, the largest score and the sum of the weights.
  float* partial = nullptr;
  bool is_aligned = false;

  INGOT_HOST_DEVICE Index blocks() const { return families * row_tiles * runs; }
  __device__ float* partial_of(Index row, Index run, Index value_size) const {
    return partial + (row * runs + run) * (value_size + 2);
  }
};

/// Where a row lies in the operands, and how many keys it may see.
struct Row {
  Index query_offset, mask_offset, output_offset, keys;
};

template <typename T>
__device__ Row locate_row(const Attention<T>& a, const Schedule& schedule, Index family,
                          Index row) {
  const Index batch = family / a.key_heads, query = row / schedule.sharing;
  const Index head = family % a.key_heads * schedule.sharing + row % schedule.sharing;
  const auto offset = [&](HeadStrides strides) {
    return batch * strides.batch + head * strides.head + query * strides.row;
  };
  return {offset(a.query_strides), offset(a.mask_strides), offset(a.output_strides),
          a.causal ? ingot::min(a.keys, query + 1) : a.keys};
}

/// The keys of `place` that are within its limit. A finite mask hides a key only beside one that it
/// does not hide, so without such a one the limit does not count.
template <typename T>
__device__ Index limited_keys(const Attention<T>& a, const Row& place, Index row) {
  if (a.key_limits == nullptr) return place.keys;
  const Index keys = ingot::min(place.keys, ingot::max(a.key_limits[row], 0));
  if (a.additive_mask == nullptr) return keys;
  const bool sees_last =
      keys > 0 && static_cast<float>(a.additive_mask[place.mask_offset + keys - 1]) > kHiddenScore;
  return sees_last ? keys : place.keys;
}

/// What one block does: some rows of a family, against one run of their keys.
template <int kRows>
struct Share {
  Index run, family, first_row;
  int rows;
  Index begin = 0, end = 0;

  __device__ __forceinline__ Share(const Schedule& schedule, Index block) {
    run = block % schedule.runs;
    family = block / schedule.runs % schedule.families;
    // Under a causal mask the last rows take longest, so they go first.
    first_row = (schedule.row_tiles - 1 - block / schedule.runs / schedule.families) * kRows;
    rows = static_cast<int>(ingot::min(kRows, schedule.rows - first_row));
  }

  /// Fills `places`, where spare rows repeat the last, and cuts the keys into runs of whole
  /// `unit`s.
  template <typename T>
  __device__ __forceinline__ void locate(const Attention<T>& a, const Schedule& schedule,
                                         Row (&places)[kRows], int unit) {
    const Index row = first_row + ingot::min(threadIdx.x, rows - 1);
    Row place = {};
    if (threadIdx.x < kRows) place = locate_row(a, schedule, family, row);
    await_inputs();
    if (threadIdx.x < kRows) {
      place.keys = limited_keys(a, place, family * schedule.rows + row);
      places[threadIdx.x] = place;
    }
    __syncthreads();
    end = places[kRows - 1].keys;
    for (int other = 0; a.key_limits != nullptr && other < rows; ++other)
      end = ingot::max(end, places[other].keys);
    if (schedule.runs == 1) return;
    const Index length = round_up(ceil_div(end, schedule.runs), unit);
    begin = run * length;
    end = ingot::min(end, begin + length);
  }

  template <typename T>
  __device__ __forceinline__ Index offset_of(const Attention<T>& a, HeadStrides strides) const {
    return family / a.key_heads * strides.batch + family % a.key_heads * strides.head;
  }
};

/// The amount to subtract from scores: their maximum, unless all so far are masked.
__device__ __forceinline__ float shift_for(float maximum) {
  return maximum == -INFINITY ? 0.0F : maximum;
}

template <typename T>
__device__ __forceinline__ T normalize(const Attention<T>& a, float weighted, float total) {
  if (total != 0) return static_cast<T>(weighted / total);
  return static_cast<T>(a.hidden_rows_are_nan && a.keys > 0 ? NAN : 0.0F);
}

}  // namespace attention_detail

}  // namespace ingot::INGOT_ABI::cuda

#endif
