// The functions of ingot/sort.h on a device. `Sorter` is ShortRows where no row has over 4,096
// keys, and otherwise AnyRows, from ingot/cuda/long_sort.h.
#ifndef INGOT_CUDA_SORT_H
#define INGOT_CUDA_SORT_H

#include <ingot/cuda/block_sort.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

namespace {

struct ShortRows {
  template <typename T>
  static void sort(Frame& call, const sort_detail::Keys<T>& keys, std::int64_t* order) {
    if (keys.length > 0) sort_detail::sort_in_blocks(call, keys, keys.length, order);
  }
};

template <typename Rank>
__global__ void __launch_bounds__(kItemThreads)
    pick_ranks(const Rank* order, const Rank* ranks, Rank* places, Index rows, Index length) {
  Items<>::for_each(rows, [&](Index row) {
    places[row] = order[row * length + ingot::max(ingot::min(ranks[row], length - 1), 0)];
  });
}

template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    bisect(const T* boundaries, const T* values, std::int64_t* places, Index rows, Index length,
           Index count, bool right) {
  Items<>::for_each(rows * count, [&](Index at) {
    const T* row = boundaries + at / count * length;
    const T value = values[at];
    Index low = 0;
    for (Index high = length; low < high;) {
      const Index middle = low + (high - low) / 2;
      const bool is_before = right ? row[middle] > value : row[middle] >= value;
      low = is_before ? low : middle + 1;
      high = is_before ? middle : high;
    }
    places[at] = low;
  });
}

template <typename Sorter, typename T>
void sort_rows(Frame& call, const T* keys, std::int64_t* order, std::int64_t* /*work*/, Index rows,
               Index length, bool descending) {
  Sorter::sort(call, sort_detail::Keys<T>{keys, rows, length, 1, descending}, order);
}

template <typename Sorter, typename T>
void select_ranked(Frame& call, const T* keys, const std::int64_t* ranks, std::int64_t* places,
                   std::int64_t* work, Index rows, Index length) {
  if (length == 0) return;
  Sorter::sort(call, sort_detail::Keys<T>{keys, rows, length, 1, false}, work);
  call.launch(pick_ranks<std::int64_t>, Items<>::grid(rows), work, ranks, places, rows, length);
}

template <typename Sorter, typename T>
void sort_records(Frame& call, const T* keys, std::int64_t* order, Index count, Index width) {
  Sorter::sort(call, sort_detail::Keys<T>{keys, 1, count, width, false}, order);
}

template <typename T>
void search_rows(Frame& call, const T* boundaries, const T* values, std::int64_t* places,
                 Index rows, Index length, Index count, bool right) {
  call.launch(bisect<T>, Items<>::grid(rows * count), boundaries, values, places, rows, length,
              count, right);
}

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
