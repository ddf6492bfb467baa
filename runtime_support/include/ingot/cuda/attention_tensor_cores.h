// Attention on tensor cores. Float32 operands are split.
//
// A warp has 16 rows and takes 32 keys at a time. A product may take its terms in any order, and
// give its columns in any. The orders here let a lane read adjacent features at once, and
// leave the weights in the registers in which the second product wants them.
#ifndef INGOT_CUDA_ATTENTION_TENSOR_CORES_H
#define INGOT_CUDA_ATTENTION_TENSOR_CORES_H

#include <ingot/cuda/attention_problem.h>
#include <ingot/cuda/packet.h>
#include <ingot/cuda/split_floats.h>

#include <type_traits>

namespace ingot::INGOT_ABI::cuda::attention_detail {

/// A block has four warps. `kKeyWarps` of them share 16 rows and take different keys. Heads have at
/// most `kFeatures` features, a multiple of 32, and their rows are whole, aligned runs of 16 bytes.
template <typename T, int kFeatures, int kKeyWarps>
class TensorCoreTask {
 public:
  static constexpr int kThreads = 128, kBlockRows = 16 * 4 / kKeyWarps, kKeys = 32 * kKeyWarps;
  static constexpr int kStages = kKeyWarps == 1 ? 2 : 1;
  /// In elements. The padding keeps the lanes that read at once in different banks.
  static constexpr int kRowLength = kFeatures + 16 / sizeof(T), kSumsPerRow = kFeatures + 4;
  static constexpr int kSharedBytes = static_cast<int>(
      ingot::max(kStages * 2 * kKeys * kRowLength * sizeof(T), 64 * kSumsPerRow * 4));

  __device__ __forceinline__ TensorCoreTask(const Attention<T>& a, const Schedule& schedule,
                                            Row (&places)[kBlockRows], Index block)
      : a_(a), schedule_(schedule), places_(places), share_(schedule, block) {}

  __device__ __forceinline__ void run() {
    key_ = a_.key + share_.offset_of(a_, a_.key_strides);
    value_ = a_.value + share_.offset_of(a_, a_.value_strides);
    share_.locate(a_, schedule_, places_, kKeys);
    load(0, share_.begin);
    load_queries();
    int stage = 0;
    for (Index first = share_.begin; first < share_.end; first += kKeys) {
      const Index own = first + key_warp() * 32;
      const unsigned hidden = hidden_keys(own);
      ptx::wait_for_copies<0>();
      __syncthreads();
      if constexpr (kStages == 2) load(1 - stage, first + kKeys);
      if (warp_row() < share_.rows && own < share_.end) attend(stage, own, hidden);
      if constexpr (kStages == 2) {
        stage = 1 - stage;
      } else {
        __syncthreads();
        load(0, first + kKeys);
      }
    }
    store();
  }

 private:
  static constexpr bool kIsSplit = std::is_same_v<T, float>;
  static constexpr int kParts = kFeatures / 32;
  /// A lane reads its share of a query or a key in turns of 16 bytes.
  static constexpr int kWidth = 16 / sizeof(T), kTurns = kFeatures / 4 / kWidth;
  /// As the sums of ptx::multiply_add, for 32 columns.
  using Block = float[4][4];

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int lane_row() { return thread() % 32 / 4; }
  __device__ static int lane_column() { return thread() % 4; }
  __device__ static int key_warp() { return thread() / 32 % kKeyWarps; }
  __device__ static int warp_row() { return thread() / 32 / kKeyWarps * 16; }
  __device__ const Row& place(int half) const {
    return places_[warp_row() + lane_row() + 8 * half];
  }

  /// The values follow the keys.
  __device__ static T* staged(int stage, int row) {
    return static_cast<T*>(ptx::dynamic_shared_memory()) + (stage * 2 * kKeys + row) * kRowLength;
  }

  template <int kCount>
  __device__ __forceinline__ static Packet<unsigned, kCount> read_words(const T* source) {
    return load_packet<kCount>(reinterpret_cast<const unsigned*>(source));
  }

  __device__ __forceinline__ static float exponential(float x) { return exp2f(x * 1.442695041F); }

  __device__ __forceinline__ void load(int stage, Index first) const {
    if (first >= share_.end) return;
    const auto keys = static_cast<int>(ingot::min(kKeys, share_.end - first));
    const auto copy = [&](T* target, const T* source, Index stride, Index size) {
      constexpr int kPerRow = kFeatures / kWidth;
#pragma unroll 4
      for (int turn = 0; turn < kKeys * kPerRow / kThreads; ++turn) {
        const int item = turn * kThreads + thread();
        const int row = item / kPerRow, feature = item % kPerRow * kWidth;
        ptx::start_copy<16>(target + row * kRowLength + feature,
                            source + (first + row) * stride + feature,
                            row < keys && feature < size);
      }
    };
    copy(staged(stage, 0), key_, a_.key_strides.row, a_.head_size);
    copy(staged(stage, kKeys), value_, a_.value_strides.row, a_.value_size);
    ptx::end_group_of_copies();
  }

  /// The first of the features that a lane has, where it takes `width` at a time.
  __device__ static int feature_of(int turn, int width = kWidth) {
    return turn * width / 8 * 32 + lane_column() * 8 + turn * width % 8;
  }

  __device__ __forceinline__ void load_queries() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T* query = a_.query + place(half).query_offset;
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (feature_of(turn) < a_.head_size)
          queries_[turn][half] = read_words<4>(query + feature_of(turn));
      }
    }
  }

  /// The key of element [j][i] of a Block, from the warp's first.
  __device__ static int key_of(int j, int i) { return 8 * j + 2 * lane_column() + i % 2; }

  /// Bit 4 j + i is for element [j][i] of the scores.
  __device__ __forceinline__ unsigned hidden_keys(Index first) const {
    unsigned hidden = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Index left = ingot::min(place(half).keys, share_.end) - first;
      if (left >= 32 && a_.keep_mask == nullptr) continue;
      const auto seen = static_cast<int>(ingot::min(ingot::max(left, 0), 32));
      const bool* keep = a_.keep_mask + place(half).mask_offset + first;
#pragma unroll
      for (int at = 0; at < 8; ++at) {
        const int key = key_of(at / 2, at);
        bool is_kept = key < seen;
        if (is_kept && a_.keep_mask != nullptr) is_kept = keep[key];
        hidden |= (is_kept ? 0U : 1U) << (at / 2 * 4 + half * 2 + at % 2);
      }
    }
    return hidden;
  }

  __device__ __forceinline__ static void multiply_add(const SplitFloats& left, float (&sums)[4],
                                                      float (&corrections)[4], unsigned b0,
                                                      unsigned b1) {
    if constexpr (kIsSplit) {
      left.multiply_add(sums, corrections, b0, b1);
    } else {
      ptx::multiply_add<T>(sums, left.high, b0, b1);
    }
  }

  __device__ __forceinline__ void find_scores(Block& scores, const T* keys) const {
    Block corrections = {};
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      Packet<unsigned, 4> key[4];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        key[j] = read_words<4>(keys + (8 * j + lane_row()) * kRowLength + feature_of(turn));
      const auto& [upper, lower] = queries_[turn];
#pragma unroll
      for (int at = 0; at < 4; at += 2) {
        SplitFloats query = {{upper[at], lower[at], upper[at + 1], lower[at + 1]}, {}};
        query.split();
#pragma unroll
        for (int j = 0; j < 4; ++j)
          multiply_add(query, scores[j], corrections[j], key[j][at], key[j][at + 1]);
      }
    }
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      float& score = scores[at / 4][at % 4];
      score = (kIsSplit ? corrected(score, corrections[at / 4][at % 4]) : score) * a_.scale;
    }
  }

  __device__ __forceinline__ void mask(Block& scores, Index first, unsigned hidden) const {
    if (a_.additive_mask != nullptr) {
#pragma unroll
      for (int at = 0; at < 16; ++at) {
        const T* added = a_.additive_mask + place(at / 2 % 2).mask_offset + first;
        if ((hidden >> at & 1U) == 0)
          scores[at / 4][at % 4] += static_cast<float>(added[key_of(at / 4, at)]);
      }
    }
    if (hidden == 0) return;
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      if ((hidden >> at & 1U) != 0) scores[at / 4][at % 4] = -INFINITY;
    }
  }

  /// The online softmax. Gives the factors by which a larger maximum scales down what came before.
  __device__ __forceinline__ void turn_into_weights(Block& scores, float (&decays)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float maximum = maximum_[half];
#pragma unroll
      for (int at = 0; at < 8; ++at) maximum = fmaxf(maximum, scores[at / 2][2 * half + at % 2]);
      maximum = fmaxf(maximum, __shfl_xor_sync(0xffffffffU, maximum, 1));
      maximum = fmaxf(maximum, __shfl_xor_sync(0xffffffffU, maximum, 2));
      const float shift = shift_for(maximum);
      decays[half] = exponential(maximum_[half] - shift);
      maximum_[half] = maximum;
      total_[half] *= decays[half];
#pragma unroll
      for (int at = 0; at < 8; ++at) {
        float& score = scores[at / 2][2 * half + at % 2];
        score = exponential(score - shift);
        total_[half] += score;
      }
    }
  }

  /// For 16 bits, where a word holds two adjacent keys.
  __device__ __forceinline__ static void add_pairs(Block& sums, const Block& weights,
                                                   const T* values) {
#pragma unroll
    for (int step = 0; step < 4; step += 2) {
      unsigned weight[4], value[4][2];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = &weights[step + i / 2][i % 2 * 2];
        weight[i] = T(pair[0]).bits | static_cast<unsigned>(T(pair[1]).bits) << 16;
      }
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const T* source = values + key_of(step + side, 0) * kRowLength;
        const auto even = read_words<2>(source), odd = read_words<2>(source + kRowLength);
#pragma unroll
        for (int j = 0; j < 4; ++j)
          value[j][side] = __byte_perm(even[j / 2], odd[j / 2], j % 2 == 0 ? 0x5410 : 0x7632);
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) ptx::multiply_add<T>(sums[j], weight, value[j][0], value[j][1]);
    }
  }

  __device__ __forceinline__ static void add_floats(Block& sums, const Block& weights,
                                                    const T* values) {
    Block corrections = {};
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const float (&own)[4] = weights[step];
      SplitFloats weight = {{__float_as_uint(own[0]), __float_as_uint(own[2]),
                             __float_as_uint(own[1]), __float_as_uint(own[3])},
                            {}};
      weight.split();
      const T* source = values + key_of(step, 0) * kRowLength;
      const auto even = read_words<4>(source), odd = read_words<4>(source + kRowLength);
#pragma unroll
      for (int j = 0; j < 4; ++j) weight.multiply_add(sums[j], corrections[j], even[j], odd[j]);
    }
#pragma unroll
    for (int at = 0; at < 16; ++at)
      sums[at / 4][at % 4] = corrected(sums[at / 4][at % 4], corrections[at / 4][at % 4]);
  }

  /// Column c of `sums_[part][j]` is feature 32 part + 4 c + j.
  __device__ __forceinline__ void add_values(const Block& weights, const float (&decays)[2],
                                             const T* values) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      Block recent = {};
      if constexpr (kIsSplit) {
        add_floats(recent, weights, values + 32 * part + 4 * lane_row());
      } else {
        add_pairs(recent, weights, values + 32 * part + 4 * lane_row());
      }
#pragma unroll
      for (int at = 0; at < 16; ++at) {
        float& sum = sums_[part][at / 4][at % 4];
        sum = sum * decays[at % 4 / 2] + recent[at / 4][at % 4];
      }
    }
  }

  __device__ __forceinline__ void attend(int stage, Index first, unsigned hidden) {
    Block scores = {};
    float decays[2];
    find_scores(scores, staged(stage, key_warp() * 32));
    mask(scores, first, hidden);
    turn_into_weights(scores, decays);
    add_values(scores, decays, staged(stage, kKeys + key_warp() * 32));
  }

  /// A warp's sums for a row, then its maximum and its total.
  __device__ static float* shared_sums(int row, int warp) {
    return static_cast<float*>(ptx::dynamic_shared_memory()) +
           (warp * kBlockRows + row) * kSumsPerRow;
  }

  __device__ __forceinline__ void share_sums() const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float* row = shared_sums(warp_row() + lane_row() + 8 * half, key_warp());
#pragma unroll
      for (int turn = 0; turn < 2 * kParts; ++turn) {
        Packet<float, 4> adjacent;
#pragma unroll
        for (int j = 0; j < 4; ++j) adjacent[j] = sums_[turn / 2][j][2 * half + turn % 2];
        store_packet(row + feature_of(turn, 4), adjacent);
      }
      float total = total_[half] + __shfl_xor_sync(0xffffffffU, total_[half], 1);
      total += __shfl_xor_sync(0xffffffffU, total, 2);
      if (lane_column() == 0)
        store_packet(row + kFeatures, Packet<float, 2>{{maximum_[half], total}});
    }
  }

  __device__ __forceinline__ void store() const {
    constexpr int kPerRow = kFeatures / 4;
    __syncthreads();
    share_sums();
    __syncthreads();
    for (int item = thread(); item < share_.rows * kPerRow; item += kThreads) {
      const int row = item / kPerRow, feature = item % kPerRow * 4;
      if (feature >= a_.value_size) continue;
      float maximum = -INFINITY, total = 0;
      Packet<float, 4> sums = {};
#pragma unroll
      for (int warp = 0; warp < kKeyWarps; ++warp)
        maximum = fmaxf(maximum, shared_sums(row, warp)[kFeatures]);
#pragma unroll
      for (int warp = 0; warp < kKeyWarps; ++warp) {
        const float* own = shared_sums(row, warp);
        const float decay = exponential(own[kFeatures] - shift_for(maximum));
        const Packet<float, 4> weighted = load_packet<4>(own + feature);
        total += decay * own[kFeatures + 1];
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] += decay * weighted[i];
      }
      store_features(row, feature, sums, maximum, total);
    }
  }

  __device__ __forceinline__ void store_features(int row, int feature, Packet<float, 4> sums,
                                                 float maximum, float total) const {
    if (schedule_.runs == 1) {
      Packet<T, 4> output;
#pragma unroll
      for (int i = 0; i < 4; ++i) output[i] = normalize(a_, sums[i], total);
      store_packet(a_.output + places_[row].output_offset + feature, output);
      return;
    }
    float* partial = schedule_.partial_of(share_.family * schedule_.rows + share_.first_row + row,
                                          share_.run, a_.value_size);
    store_packet(partial + feature, Packet<float, 2>{{sums[0], sums[1]}});
    store_packet(partial + feature + 2, Packet<float, 2>{{sums[2], sums[3]}});
    if (feature == 0) store_packet(partial + a_.value_size, Packet<float, 2>{{maximum, total}});
  }

  const Attention<T>& a_;
  const Schedule& schedule_;
  Row (&places_)[kBlockRows];
  Share<kBlockRows> share_;
  const T* key_ = nullptr;
  const T* value_ = nullptr;
  Packet<unsigned, 4> queries_[kTurns][2] = {};
  float maximum_[2] = {-INFINITY, -INFINITY};
  float total_[2] = {};  ///< Of the lane's own weights.
  Block sums_[kParts] = {};
};

}  // namespace ingot::INGOT_ABI::cuda::attention_detail

#endif
