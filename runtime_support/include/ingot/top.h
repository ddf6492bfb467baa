// The best few keys of each row.
#ifndef INGOT_TOP_H
#define INGOT_TOP_H

#include <ingot/radix.h>
#include <ingot/sort.h>
#include <ingot/unstable_order.h>

#include <algorithm>

namespace ingot::INGOT_ABI {
namespace sorting {

/// Compares positions by their keys.
template <typename T, bool kDescending>
struct Precedes {
  bool operator()(Index a, Index b) const {
    return kDescending ? is_less(keys[b], keys[a]) : is_less(keys[a], keys[b]);
  }

  radix::Code code(T key) const { return kDescending ? ~radix::code_of(key) : radix::code_of(key); }
  /// As `<` does, this says no if either is NaN.
  static bool beats(T a, T b) { return kDescending ? b < a : a < b; }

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

/// Keeps the best so far in a heap with the worst on top, which most blocks of keys cannot beat.
template <typename Order>
void select_few(std::int64_t* heap, Index length, Index count, const Order& precedes) {
  count_up(heap, count);
  build_heap(heap, count, precedes);
  for (Index first = count; first < length; first += Order::kBlock) {
    const bool is_whole = first + Order::kBlock <= length;
    if (is_whole && !precedes.any_may_precede(first, precedes.keys[heap[0]])) continue;
    for (Index position = first; position < min(first + Order::kBlock, length); ++position) {
      if (precedes(position, heap[0])) replace_top(heap, count, position, precedes);
    }
  }
  drain_heap(heap, count, precedes);
}

constexpr Index kMaxGroups = 512;

/// A key that at least `count` keys equal or precede, and likely not many more: they are dealt into
/// `groups`, and it is the best of the group whose best has that rank.
template <typename T, bool kDescending>
T likely_bound(const Precedes<T, kDescending>& order, Index length, Index count, Index groups) {
  constexpr Index kBlock = Precedes<T, kDescending>::kBlock;
  T bests[kMaxGroups];
  std::copy_n(order.keys, groups, bests);
  for (Index first = groups; first + groups <= length; first += groups) {
    for (Index group = 0; group < groups; group += kBlock) {
      for (Index k = 0; k < kBlock; ++k) {
        const T key = order.keys[first + group + k], best = bests[group + k];
        bests[group + k] = order.beats(key, best) ? key : best;
      }
    }
  }
  std::int64_t work[kMaxGroups];
  return bests[radix::select(work, groups, count - 1,
                             [&](Index at) { return order.code(bests[at]); })];
}

/// Sorts only the keys within a likely bound. It gives up where that leaves many, and where equal
/// keys would need the order that the other methods give them.
template <typename Order>
bool select_within_bound(std::int64_t* order, Index length, Index count, const Order& precedes) {
  const Index groups = round_up(2 * count, Order::kBlock);
  if (count < 4 || groups > kMaxGroups || length < 4 * groups || length > 256 * groups)
    return false;
  const auto bound = likely_bound(precedes, length, count, groups);
  Index kept = 0;
  for (Index position = 0; position < length; ++position) {
    order[kept] = position;
    kept += !precedes.beats(bound, precedes.keys[position]);
  }
  if (kept > 2 * groups) return false;
  radix::sort(order, order + kept, kept,
              [&](Index at) { return precedes.code(precedes.keys[at]); });
  for (Index at = 1; at < min(count + 1, kept); ++at) {
    if (!precedes(order[at - 1], order[at])) return false;
  }
  return true;
}

/// The quick ways, which may give up.
template <typename T, bool kDescending>
bool select_distinct(std::int64_t* order, Index length, Index count,
                     const Precedes<T, kDescending>& precedes) {
  if constexpr (std::is_same_v<T, float>) {
    if (top_by_counting(precedes.keys, length, kDescending, count, order)) return true;
  }
  return select_within_bound(order, length, count, precedes);
}

template <typename Order>
void select_top(std::int64_t* order, Index length, Index count, bool sorted,
                const Order& precedes) {
  if ((sorted || suits_heap(length, count)) && select_distinct(order, length, count, precedes))
    return;
  if (suits_heap(length, count)) {
    select_few(order, length, count, precedes);
    return;
  }
  count_up(order, length);
  select_unstably(order, length, count - 1, precedes);
  if (sorted) sort_unstably(order, count - 1, precedes, most_partings(count - 1));
}

}  // namespace sorting

/// Sorts only the first `count` of each row, and if `sorted` is not set only gathers them there.
template <typename T>
void select_top(Context& context, const T* keys, std::int64_t* order, Index rows, Index length,
                bool descending, Index count, bool sorted) {
  if (count == 0) return;
  const std::int64_t cost = sorting::suits_heap(length, count) ? length + std::int64_t{256} * count
                                                               : std::int64_t{32} * length;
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

}  // namespace ingot::INGOT_ABI

#endif
