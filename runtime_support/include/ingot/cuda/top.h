// The function of ingot/top.h on a device. ingot/cuda/sort.h says what `Sorter` is.
#ifndef INGOT_CUDA_TOP_H
#define INGOT_CUDA_TOP_H

#include <ingot/cuda/sort.h>
#include <ingot/cuda/unstable_order.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

namespace sort_detail {
namespace {

constexpr Index kMaxFewKeys = 1024;

/// A warp redoes each row in PyTorch's way, unless `is_sorted` and its best keys all differ.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    settle_ties(Keys<T> keys, std::int64_t* order, int count, bool is_sorted, int* stops) {
  using Warp = Items<32>::Team;
  constexpr int kMaxNearHeap = 256;
  __shared__ std::int64_t near_heaps[kItemThreads / 32][kMaxNearHeap];
  Items<32>::for_each(keys.rows, [&](Index row) {
    std::int64_t* best = order + row * keys.length;
    bool has_ties = !is_sorted;
    for (Index at = Warp::member() + 1; is_sorted && at <= count && at < keys.length; at += 32)
      has_ties |= keys.code(row, best[at - 1]) == keys.code(row, best[at]);
    if (__any_sync(0xffffffffU, has_ties) == 0) return;
    const bool uses_heap = sorting::suits_heap(keys.length, count);
    std::int64_t* items = uses_heap && count <= kMaxNearHeap ? near_heaps[threadIdx.x / 32] : best;
    const UnstableOrder<T> method(keys, row, uses_heap ? nullptr : stops + 2 * row * keys.length);
    uses_heap ? method.select_by_heap(items, count)
              : method.select_by_parting(items, count, is_sorted);
    for (Index at = Warp::member(); at < count; at += 32) best[at] = method.position_of(items[at]);
  });
}

}  // namespace
}  // namespace sort_detail

namespace {

/// With ShortRows, either the rows are short or `count` is at most 1,024.
template <typename Sorter, typename T>
void select_top(Frame& call, const T* keys, std::int64_t* order, Index rows, Index length,
                bool descending, Index count, bool sorted) {
  if (count == 0 || rows == 0 || !sort_detail::check_length(call, length)) return;
  const sort_detail::Keys<T> all = {keys, rows, length, 1, descending};
  const bool uses_heap = sorting::suits_heap(length, count), is_sorted = sorted || uses_heap;
  if (is_sorted && count <= sort_detail::kMaxFewKeys) {
    sort_detail::sort_in_blocks(call, all, min(count + 1, length), order);
  } else if (is_sorted) {
    Sorter::sort(call, all, order);
  }
  int* stops = call.scratch<int>(uses_heap ? 0 : 2 * rows * length);
  call.launch(sort_detail::settle_ties<T>, Items<32>::grid(rows), all, order,
              static_cast<int>(count), is_sorted, stops);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
