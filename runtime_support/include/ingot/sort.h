// Sorting and searching. Each sort leaves its keys alone and writes their positions, in order.
#ifndef INGOT_SORT_H
#define INGOT_SORT_H

#include <ingot/cpu/context.h>
#include <ingot/index.h>

#include <ingot/cpu/parallel.h>
#include <ingot/radix.h>
#include <algorithm>

namespace ingot::INGOT_ABI {
namespace sorting {

/// The order of PyTorch, in which NaN is greater than everything else.
template <typename T>
bool is_less(T a, T b) {
  return a < b || (b != b && a == a);  // NOLINT(misc-redundant-expression)
}

inline void count_up(Index* order, Index length) {
  for (Index position = 0; position < length; ++position) order[position] = position;
}

template <typename Body>
void for_each_row(Context& context, Index rows, Index cost, const Body& body) {
  parallel_for(context, rows, cost, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) body(row);
  });
}

}  // namespace sorting

/// Equal keys keep their order. `work` is as large as `order`.
template <typename T>
void sort_rows(Context& context, const T* keys, Index* order, Index* work, Index rows, Index length,
               bool descending) {
  const radix::Code flip = descending ? ~radix::Code{0} : 0;
  sorting::for_each_row(context, rows, 32 * length, [&](Index row) {
    const Index start = row * length;
    sorting::count_up(order + start, length);
    radix::sort(order + start, work + start, length,
                [keys = keys + start, flip](Index at) { return radix::code_of(keys[at]) ^ flip; });
  });
}

/// For each row, the position that `sort_rows` would put at its element of `ranks`, which is held
/// within the row. `work` has as many elements as `keys`.
template <typename T>
void select_ranked(Context& context, const T* keys, const Index* ranks, Index* places, Index* work,
                   Index rows, Index length) {
  if (length == 0) return;
  sorting::for_each_row(context, rows, 16 * length, [&](Index row) {
    const Index start = row * length;
    places[row] =
        radix::select(work + start, length, max(min(ranks[row], length - 1), 0),
                      [keys = keys + start](Index at) { return radix::code_of(keys[at]); });
  });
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
