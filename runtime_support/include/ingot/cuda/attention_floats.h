// Attention by plain multiply-adds, for any GPU, size and alignment.
#ifndef INGOT_CUDA_ATTENTION_FLOATS_H
#define INGOT_CUDA_ATTENTION_FLOATS_H

#include <ingot/cuda/attention_problem.h>
#include <ingot/cuda/attention_tiles.h>

namespace ingot::INGOT_ABI::cuda::attention_detail {

/// Each group of a block has kRows rows.
template <typename T, int kRows, int kValueTiles>
class FloatTask {
 public:
  static constexpr int kBlockRows = kGroups * kRows;

  struct Shared {
    TileRow left[kBlockRows];  ///< Queries, then weights.
    TileRow right[kTileSide];  ///< Keys, then values.
    Row rows[kBlockRows];
  };

  __device__ __forceinline__ FloatTask(const Attention<T>& a, const Schedule& schedule,
                                       Shared& shared, Index block)
      : a_(a), schedule_(schedule), shared_(shared), share_(schedule, block) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) maximum_[i] = -INFINITY;
  }

  __device__ __forceinline__ void run() {
    const T* key = a_.key + share_.offset_of(a_, a_.key_strides);
    const T* value = a_.value + share_.offset_of(a_, a_.value_strides);
    share_.locate(a_, schedule_, shared_.rows, kTileSide);
    for (Index first = share_.begin; first < share_.end; first += kTileSide) {
      const auto keys = static_cast<int>(ingot::min(kTileSide, share_.end - first));
      Quad<float> scores[kRows] = {};
      find_scores(scores, key + first * a_.key_strides.row, keys);
      mask(scores, first, keys);
      turn_into_weights(scores);
      add_values(scores, value + first * a_.value_strides.row, keys);
    }
    store();
  }

 private:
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
      load_tile<T, kRows>(shared_.left, {share_.rows, feature, size, schedule_.is_aligned},
                          [&](int row) { return a_.query + shared_.rows[row].query_offset; });
      load_right(key, a_.key_strides.row, {keys, feature, size, schedule_.is_aligned});
      __syncthreads();
      const auto quads = static_cast<int>(ingot::min(kLanes, ceil_div(size - feature, 4)));
      if (group() * kRows < share_.rows)
        multiply_by_keys(scores, shared_.left, shared_.right, quads);
    }
  }

  __device__ __forceinline__ void mask(Quad<float> (&scores)[kRows], Index first, int keys) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Row& row = shared_.rows[group() * kRows + i];
      const Index seen = ingot::min(keys, row.keys - first);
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
      if (group() * kRows < share_.rows) {
        multiply_by_values(sums_[tile], shared_.left, shared_.right, keys < kLanes ? keys : kLanes);
      }
    }
  }

  __device__ __forceinline__ void store() const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const float total = across_lanes(total_[i], [](float x, float y) { return x + y; });
      const int row = group() * kRows + i;
      if (row >= share_.rows) continue;
      if (schedule_.runs == 1) {
        T* output = a_.output + shared_.rows[row].output_offset;
        for_each_sum(i,
                     [&](int feature, float sum) { output[feature] = normalize(a_, sum, total); });
        continue;
      }
      float* partial = schedule_.partial_of(share_.family * schedule_.rows + share_.first_row + row,
                                            share_.run, a_.value_size);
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
  Share<kBlockRows> share_;
  float maximum_[kRows];
  float total_[kRows] = {};  ///< Of the lane's own weights.
  Quad<float> sums_[kValueTiles][kRows] = {};
};

}  // namespace ingot::INGOT_ABI::cuda::attention_detail

#endif
