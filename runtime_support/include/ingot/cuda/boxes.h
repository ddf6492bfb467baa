// The function of ingot/boxes.h on a device. It decides on 1,024 boxes at a time.
#ifndef INGOT_CUDA_BOXES_H
#define INGOT_CUDA_BOXES_H

#include <ingot/boxes.h>
#include <ingot/cuda/items.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

namespace {
namespace boxes_detail {

constexpr int kWords = 32, kAtOnce = 32 * kWords;

template <typename T>
struct Candidates {
  const T* boxes;
  const std::int64_t* order;  ///< Of this turn's.
  int count;
  bool is_first;
  double threshold;
  std::int64_t* kept;
  std::int64_t* kept_count;
  /// For each, a bit for each later one that it would suppress, and then whether a box of an
  /// earlier turn suppresses it.
  unsigned (*overlaps)[kWords + 1];

  __device__ bool suppresses(std::int64_t box, std::int64_t other) const {
    return static_cast<double>(intersection_over_union(boxes + 4 * box, boxes + 4 * other)) >
           threshold;
  }
};

template <typename T>
__global__ void __launch_bounds__(kItemThreads) compare(Candidates<T> c) {
  using Block = Items<kItemThreads>::Team;
  Items<kItemThreads>::for_each(c.count, [&](Index rank) {
    const std::int64_t box = c.order[rank], earlier = c.is_first ? 0 : *c.kept_count;
    for (Index other = Block::member(); other < kAtOnce; other += kItemThreads) {
      const unsigned votes = __ballot_sync(
          0xffffffffU, rank < other && other < c.count && c.suppresses(box, c.order[other]));
      if (other % 32 == 0) c.overlaps[rank][other / 32] = votes;
    }
    bool is_covered = false;
    for (Index other = Block::member(); other < earlier && !is_covered; other += kItemThreads)
      is_covered = c.suppresses(c.kept[other], box);
    is_covered = __syncthreads_or(is_covered) != 0;
    if (Block::member() == 0) c.overlaps[rank][kWords] = is_covered;
  });
}

/// One warp, of which each lane has the bits of 32 candidates.
template <typename T>
__global__ void __launch_bounds__(32) sweep(Candidates<T> c) {
  await_inputs();
  const auto lane = static_cast<int>(threadIdx.x);
  std::int64_t total = c.is_first ? 0 : *c.kept_count;
  unsigned suppressed = 0;
  for (int first = 0; first < c.count; first += 32) {
    const bool is_candidate = first + lane < c.count;
    unsigned rows[32];
#pragma unroll
    for (int i = 0; i < 32; ++i) rows[i] = first + i < c.count ? c.overlaps[first + i][lane] : 0;
    unsigned gone = __ballot_sync(0xffffffffU, !is_candidate || c.overlaps[first + lane][kWords]);
    gone |= __shfl_sync(0xffffffffU, suppressed, first / 32);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const unsigned row = (gone >> i & 1U) == 0 ? rows[i] : 0;
      suppressed |= row;
      gone |= __shfl_sync(0xffffffffU, row, first / 32);
    }
    if ((gone >> lane & 1U) == 0)
      c.kept[total + __popc(~gone & ((1U << lane) - 1))] = c.order[first + lane];
    total += __popc(~gone);
  }
  __syncwarp();
  if (lane == 0) *c.kept_count = total;
}

}  // namespace boxes_detail

template <typename T>
void suppress_overlaps(Frame& call, const T* boxes, const std::int64_t* order, Index count,
                       double threshold, std::int64_t* kept, std::int64_t* kept_count) {
  namespace detail = boxes_detail;
  auto* overlaps = call.scratch<unsigned[detail::kWords + 1]>(detail::kAtOnce);
  for (Index first = 0; first == 0 || first < count; first += detail::kAtOnce) {
    const auto taken = static_cast<int>(min(detail::kAtOnce, count - first));
    const detail::Candidates<T> candidates = {boxes,     order + first, taken,      first == 0,
                                              threshold, kept,          kept_count, overlaps};
    call.launch(detail::compare<T>, Items<kItemThreads>::grid(taken), candidates);
    call.launch(detail::sweep<T>, {1, 32}, candidates);
  }
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
