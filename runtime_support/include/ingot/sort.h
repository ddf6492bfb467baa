// Sorting and searching. Each sort leaves its keys alone and writes their positions, in order.
#ifndef INGOT_SORT_H
#define INGOT_SORT_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/parallel.h>
#include <ingot/index.h>
#include <ingot/radix.h>
#include <ingot/ranking.h>

#include <algorithm>
#include <type_traits>

namespace ingot::INGOT_ABI {
namespace sorting {

/// The order of PyTorch, in which NaN is greater than everything else.
template <typename T>
bool is_less(T a, T b) {
  return a < b || (b != b && a == a);  // NOLINT(misc-redundant-expression)
}

inline void count_up(std::int64_t* order, Index length) {
  for (Index position = 0; position < length; ++position) order[position] = position;
}

template <typename Body>
void for_each_row(Context& context, Index rows, std::int64_t cost, const Body& body) {
  parallel_for(context, rows, cost, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) body(row);
  });
}

/// False if the keys are too many, or not floats.
template <typename T>
bool sort_few(const T* keys, Index length, bool descending, std::int64_t* order) {
  if constexpr (std::is_same_v<T, float>) return sort_by_counting(keys, length, descending, order);
  return false;
}

/// Each thread picks the keys of one range out of all, and sorts those.
template <typename CodeOf>
void sort_in_ranges(Context& context, std::int64_t* order, std::int64_t* work, Index length,
                    const CodeOf& code_of) {
  constexpr Index kSamples = 256, kMaxRanges = 8;
  const Index ranges = min(context.threads(), kMaxRanges);
  radix::Code samples[kSamples];
  for (Index i = 0; i < kSamples; ++i)
    samples[i] = code_of(length / kSamples * i + i * i % (length / kSamples));
  std::sort(samples, samples + kSamples);
  context.executor().run(ranges, [&](Index range, int /*thread*/) {
    const radix::Code low = range == 0 ? 0 : samples[kSamples * range / ranges];
    const bool is_last = range + 1 == ranges;
    const radix::Code high = is_last ? 0 : samples[kSamples * (range + 1) / ranges];
    Index begin = 0, end = 0;
    for (Index at = 0; at < length; ++at) {
      begin += code_of(at) < low;
      end += is_last || code_of(at) < high;
    }
    for (Index at = 0, kept = begin; kept < end; ++at) {
      order[kept] = at;
      const radix::Code code = code_of(at);
      kept += Index{code >= low} & Index{is_last || code < high};
    }
    radix::sort(order + begin, work + begin, end - begin, code_of);
  });
}

}  // namespace sorting

/// Equal keys keep their order. `work` is as large as `order`.
template <typename T>
void sort_rows(Context& context, const T* keys, std::int64_t* order, std::int64_t* work, Index rows,
               Index length, bool descending) {
  constexpr Index kLongRow = 1 << 14;
  const auto codes_from = [=](Index start) {
    return [keys = keys + start, flip = descending ? ~radix::Code{0} : 0](Index at) {
      return radix::code_of(keys[at]) ^ flip;
    };
  };
  if (rows < context.threads() && length >= kLongRow) {
    for (Index start = 0; start < rows * length; start += length)
      sorting::sort_in_ranges(context, order + start, work + start, length, codes_from(start));
    return;
  }
  sorting::for_each_row(context, rows, std::int64_t{32} * length, [&](Index row) {
    const Index start = row * length;
    if (sorting::sort_few(keys + start, length, descending, order + start)) return;
    sorting::count_up(order + start, length);
    radix::sort(order + start, work + start, length, codes_from(start));
  });
}

/// For each row, the position that `sort_rows` would put at its element of `ranks`, which is held
/// within the row. `work` has as many elements as `keys`.
template <typename T>
void select_ranked(Context& context, const T* keys, const std::int64_t* ranks, std::int64_t* places,
                   std::int64_t* work, Index rows, Index length) {
  if (length == 0) return;
  sorting::for_each_row(context, rows, std::int64_t{16} * length, [&](Index row) {
    const Index start = row * length;
    const Index rank = max(min(ranks[row], length - 1), 0);
    const auto code_of = [keys = keys + start](Index at) { return radix::code_of(keys[at]); };
    const bool is_sorted =
        length <= 4 * radix::kFew && sorting::sort_few(keys + start, length, false, work + start);
    places[row] =
        is_sorted ? work[start + rank] : radix::select(work + start, length, rank, code_of);
  });
}

/// Orders `count` records of `width` keys each, as a dictionary orders words.
template <typename T>
void sort_records(Context& /*context*/, const T* keys, std::int64_t* order, Index count,
                  Index width) {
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
void search_rows(Context& /*context*/, const T* boundaries, const T* values, std::int64_t* places,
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
