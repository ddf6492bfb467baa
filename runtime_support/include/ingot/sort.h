// Sorting and searching. Each sort leaves its keys alone and writes their positions, in order.
#ifndef INGOT_SORT_H
#define INGOT_SORT_H

#include <ingot/cpu/context.h>
#include <ingot/index.h>

#include <algorithm>

namespace ingot::INGOT_ABI {
namespace sorting {

/// The order of PyTorch, in which NaN is greater than everything else.
template <typename T>
bool is_less(T a, T b) {
  return a < b || (b != b && a == a);  // NOLINT(misc-redundant-expression)
}

template <typename T>
bool precedes(T a, T b, bool descending) {
  return descending ? is_less(b, a) : is_less(a, b);
}

inline void count_up(Index* order, Index length) {
  for (Index position = 0; position < length; ++position) order[position] = position;
}

}  // namespace sorting

/// Equal keys keep their order.
template <typename T>
void sort_rows(Context& /*context*/, const T* keys, Index* order, Index rows, Index length,
               bool descending) {
  for (Index row = 0; row < rows; ++row, keys += length, order += length) {
    sorting::count_up(order, length);
    std::sort(order, order + length, [=](Index a, Index b) {
      return a < b ? !sorting::precedes(keys[b], keys[a], descending)
                   : sorting::precedes(keys[a], keys[b], descending);
    });
  }
}

/// Sorts only the first `count` of each row, and if `sorted` is not set only gathers them there.
template <typename T>
void select_top(Context& /*context*/, const T* keys, Index* order, Index rows, Index length,
                bool descending, Index count, bool sorted) {
  // A heap wins for few of many. PyTorch switches here too, so equal keys come out as they do
  // there.
  constexpr Index kHeapRatio = 64;
  for (Index row = 0; row < rows && count > 0; ++row, keys += length, order += length) {
    const auto precedes = [=](Index a, Index b) {
      return sorting::precedes(keys[a], keys[b], descending);
    };
    sorting::count_up(order, length);
    if (count * kHeapRatio <= length) {
      std::partial_sort(order, order + count, order + length, precedes);
    } else {
      std::nth_element(order, order + count - 1, order + length, precedes);
      if (sorted) std::sort(order, order + count - 1, precedes);
    }
  }
}

/// Orders `count` records of `width` keys each, as a dictionary orders words.
template <typename T>
void sort_records(Context& /*context*/, const T* keys, Index* order, Index count, Index width) {
  sorting::count_up(order, count);
  std::sort(order, order + count, [=](Index a, Index b) {
    return std::lexicographical_compare(keys + a * width, keys + (a + 1) * width, keys + b * width,
                                        keys + (b + 1) * width,
                                        [](T x, T y) { return sorting::is_less(x, y); });
  });
}

/// For the `count` values of each row, where they belong among its `length` boundaries: after equal
/// ones if `right` is set. Whatever the boundaries are, each place is in [0, length].
template <typename T>
void search_rows(Context& /*context*/, const T* boundaries, const T* values, Index* places,
                 Index rows, Index length, Index count, bool right) {
  for (Index row = 0; row < rows; ++row, boundaries += length) {
    for (Index at = row * count; at < (row + 1) * count; ++at) {
      Index low = 0;
      for (Index high = length; low < high;) {
        const Index middle = low + (high - low) / 2;
        const bool is_before =
            right ? boundaries[middle] > values[at] : boundaries[middle] >= values[at];
        low = is_before ? low : middle + 1;
        high = is_before ? middle : high;
      }
      places[at] = low;
    }
  }
}

}  // namespace ingot::INGOT_ABI

#endif
