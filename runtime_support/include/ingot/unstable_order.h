// Heaps, selection and sorting of positions. The standard's would do, but each library leaves equal
// keys in another order. These leave them as PyTorch does on Linux, on every platform.
#ifndef INGOT_UNSTABLE_ORDER_H
#define INGOT_UNSTABLE_ORDER_H

#include <ingot/index.h>

#include <cstdint>

namespace ingot::INGOT_ABI {
namespace sorting {

/// A heap wins for few of many. PyTorch switches here too, so equal keys come out as they do there.
INGOT_HOST_DEVICE constexpr bool suits_heap(Index length, Index count) {
  return count <= length / 64;
}

/// No more are parted; they are sorted by insertion.
constexpr Index kFewItems = 16;

/// A device has no std::swap.
template <typename T>
INGOT_HOST_DEVICE void swap_items(T& a, T& b) {
  const T first = a;
  a = b;
  b = first;
}

/// Drops the element at `top` of a heap for `position`. The heap has its last in order on top.
template <typename Order>
INGOT_HOST_DEVICE void replace_top(std::int64_t* heap, Index count, Index position,
                                   const Order& precedes, Index top = 0) {
  Index hole = top;
  for (Index child = 2 * top + 1; child < count; hole = child, child = 2 * hole + 1) {
    child += child + 1 < count && !precedes(heap[child + 1], heap[child]);
    heap[hole] = heap[child];
  }
  for (; hole > top && precedes(heap[(hole - 1) / 2], position); hole = (hole - 1) / 2) {
    heap[hole] = heap[(hole - 1) / 2];
  }
  heap[hole] = position;
}

template <typename Order>
INGOT_HOST_DEVICE void build_heap(std::int64_t* heap, Index count, const Order& precedes) {
  for (Index top = count / 2 - 1; top >= 0; --top)
    replace_top(heap, count, heap[top], precedes, top);
}

/// Turns a heap into a sorted list.
template <typename Order>
INGOT_HOST_DEVICE void drain_heap(std::int64_t* heap, Index count, const Order& precedes) {
  while (--count > 0) {
    swap_items(heap[count], heap[0]);
    replace_top(heap, count, heap[0], precedes);
  }
}

template <typename Order>
INGOT_HOST_DEVICE void sort_by_insertion(std::int64_t* items, Index count, const Order& precedes) {
  for (Index next = 1; next < count; ++next) {
    const std::int64_t item = items[next];
    Index hole = next;
    for (; hole > 0 && precedes(item, items[hole - 1]); --hole) items[hole] = items[hole - 1];
    items[hole] = item;
  }
}

/// Brings the median of three of the items to the front.
template <typename Order>
INGOT_HOST_DEVICE void choose_pivot(std::int64_t* items, Index count, const Order& precedes) {
  const auto before = [&](Index a, Index b) { return precedes(items[a], items[b]); };
  Index lesser = 1, greater = count / 2;
  if (!before(lesser, greater)) swap_items(lesser, greater);
  const Index last = count - 1;
  swap_items(items[0], items[before(greater, last)  ? greater
                             : before(lesser, last) ? last
                                                    : lesser]);
}

/// Parts more than three items about their pivot. Returns the size of the first part.
template <typename Order>
INGOT_HOST_DEVICE Index part_in_two(std::int64_t* items, Index count, const Order& precedes) {
  choose_pivot(items, count, precedes);
  for (Index left = 1, right = count - 1;; ++left, --right) {
    while (precedes(items[left], items[0])) ++left;
    while (precedes(items[0], items[right])) --right;
    if (left >= right) return left;
    swap_items(items[left], items[right]);
  }
}

/// After this many partings, the keys are so unlucky that a heap is faster.
INGOT_HOST_DEVICE inline int most_partings(Index count) {
  int partings = 0;
  for (; count > 1; count /= 2) partings += 2;
  return partings;
}

template <typename Order>
void sort_unstably(std::int64_t* items, Index count, const Order& precedes, int partings) {
  while (count > kFewItems) {
    if (partings-- == 0) {
      build_heap(items, count, precedes);
      drain_heap(items, count, precedes);
      return;
    }
    const Index cut = part_in_two(items, count, precedes);
    sort_unstably(items + cut, count - cut, precedes, partings);
    count = cut;
  }
  sort_by_insertion(items, count, precedes);
}

/// Puts at `rank` the item that sorting would, with none before it that it precedes.
template <typename Order>
void select_unstably(std::int64_t* items, Index count, Index rank, const Order& precedes) {
  for (int partings = most_partings(count); count > 3; --partings) {
    if (partings == 0) return sort_unstably(items, count, precedes, 0);
    const Index cut = part_in_two(items, count, precedes);
    if (cut > rank) {
      count = cut;
    } else {
      items += cut;
      count -= cut;
      rank -= cut;
    }
  }
  sort_by_insertion(items, count, precedes);
}

}  // namespace sorting
}  // namespace ingot::INGOT_ABI

#endif
