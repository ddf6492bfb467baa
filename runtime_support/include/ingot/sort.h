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

/// Compares positions by their keys.
template <typename T, bool kDescending>
struct Precedes {
  bool operator()(Index a, Index b) const {
    return kDescending ? is_less(keys[b], keys[a]) : is_less(keys[a], keys[b]);
  }

  /// False only if none of kBlock keys precedes `bound`. The size is fixed so that -O2 makes
  /// vectors of them.
  static constexpr Index kBlock = 16;
  bool any_may_precede(Index first, T bound) const {
    int behind = 0;
    for (Index k = 0; k < kBlock; ++k) {
      behind += kDescending ? keys[first + k] <= bound : keys[first + k] >= bound;
    }
    return behind < kBlock;
  }

  const T* keys;
};

/// Drops the top of a heap for `position`.
template <typename Order>
void replace_top(Index* heap, Index count, Index position, const Order& precedes) {
  Index hole = 0;
  for (Index child = 1; child < count; hole = child, child = 2 * hole + 1) {
    child += child + 1 < count && !precedes(heap[child + 1], heap[child]);
    heap[hole] = heap[child];
  }
  for (; hole > 0 && precedes(heap[(hole - 1) / 2], position); hole = (hole - 1) / 2) {
    heap[hole] = heap[(hole - 1) / 2];
  }
  heap[hole] = position;
}

/// Keeps the best so far in a heap with the worst on top, which most blocks of keys cannot beat.
template <typename Order>
void select_few(Index* heap, Index length, Index count, const Order& precedes) {
  count_up(heap, count);
  std::make_heap(heap, heap + count, precedes);
  for (Index first = count; first < length; first += Order::kBlock) {
    const bool is_whole = first + Order::kBlock <= length;
    if (is_whole && !precedes.any_may_precede(first, precedes.keys[heap[0]])) continue;
    for (Index position = first; position < min(first + Order::kBlock, length); ++position) {
      if (precedes(position, heap[0])) replace_top(heap, count, position, precedes);
    }
  }
  std::sort_heap(heap, heap + count, precedes);
}

/// A heap wins for few of many. PyTorch switches here too, so equal keys come out as they do there.
constexpr bool suits_heap(Index length, Index count) { return count <= length / 64; }

template <typename Order>
void select_top(Index* order, Index length, Index count, bool sorted, const Order& precedes) {
  if (suits_heap(length, count)) {
    select_few(order, length, count, precedes);
    return;
  }
  count_up(order, length);
  std::nth_element(order, order + count - 1, order + length, precedes);
  if (sorted) std::sort(order, order + count - 1, precedes);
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

/// For each row, the position that `sort_rows` would put at its element of `ranks`, which is in
/// [0, length). `work` has as many elements as `keys`.
template <typename T>
void select_ranked(Context& context, const T* keys, const Index* ranks, Index* places, Index* work,
                   Index rows, Index length) {
  if (length == 0) return;
  sorting::for_each_row(context, rows, 16 * length, [&](Index row) {
    const Index start = row * length;
    places[row] = radix::select(work + start, length, ranks[row], [keys = keys + start](Index at) {
      return radix::code_of(keys[at]);
    });
  });
}

/// Sorts only the first `count` of each row, and if `sorted` is not set only gathers them there.
template <typename T>
void select_top(Context& context, const T* keys, Index* order, Index rows, Index length,
                bool descending, Index count, bool sorted) {
  if (count == 0) return;
  const Index cost = sorting::suits_heap(length, count) ? length + 256 * count : 32 * length;
  sorting::for_each_row(context, rows, cost, [&](Index row) {
    const Index start = row * length;
    if (descending) {
      sorting::select_top(order + start, length, count, sorted,
                          sorting::Precedes<T, true>{keys + start});
    } else {
      sorting::select_top(order + start, length, count, sorted,
                          sorting::Precedes<T, false>{keys + start});
    }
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
