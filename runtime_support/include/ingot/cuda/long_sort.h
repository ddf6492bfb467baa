// Sorts rows of any length, the long ones by CUB's radix sort.
#ifndef INGOT_CUDA_LONG_SORT_H
#define INGOT_CUDA_LONG_SORT_H

#include <ingot/cuda/sort.h>
#include <ingot/cuda/top.h>

#include <cstdint>
#include <cub/device/device_radix_sort.cuh>

namespace ingot::INGOT_ABI::cuda {

namespace sort_detail {
namespace {

/// One of the stable sorts, from the least significant to the most, by a key, its row or both.
struct Digit {
  Index column;  ///< Negative for none.
  bool has_row;
};

/// All rows are sorted as one. `places` count through them all, and are not set before the first.
template <typename T>
__global__ void __launch_bounds__(kItemThreads)
    read_digits(Keys<T> keys, Digit digit, bool is_first, std::uint64_t* digits, unsigned* places) {
  Items<>::for_each(keys.rows * keys.length, [&](Index at) {
    if (is_first) places[at] = static_cast<unsigned>(at);
    const std::uint64_t row = digit.has_row ? places[at] / static_cast<unsigned>(keys.length) : 0;
    digits[at] = digit.column < 0 ? row : row << 32 | keys.code(0, places[at], digit.column);
  });
}

template <typename Place>
__global__ void __launch_bounds__(kItemThreads)
    store_order(const Place* places, std::int64_t* order, Index count, Place length) {
  Items<>::for_each(count, [&](Index at) { order[at] = places[at] % length; });
}

template <typename T>
void sort_by_digits(Frame& call, const Keys<T>& keys, std::int64_t* order) {
  const Index count = keys.rows * keys.length;
  Carver memory;
  const Index digits_at = memory.add<std::uint64_t>(2 * count);
  const Index places_at = memory.add<unsigned>(2 * count);
  if (!memory.allocate(call)) return;
  auto* first_digits = memory.at<std::uint64_t>(digits_at);
  auto* first_places = memory.at<unsigned>(places_at);
  cub::DoubleBuffer<std::uint64_t> digits(first_digits, first_digits + count);
  cub::DoubleBuffer<unsigned> places(first_places, first_places + count);
  bool is_first = true;
  const auto sort_by = [&](Digit digit, int bits) {
    call.launch(read_digits<T>, Items<>::grid(count), keys, digit, is_first, digits.Current(),
                places.Current());
    is_first = false;
    std::size_t bytes = 0;
    const auto sort = [&](void* workspace) {
      return !call.has_failed() &&
             call.proceed(check(
                 cub::DeviceRadixSort::SortPairs(workspace, bytes, digits, places,
                                                 static_cast<int>(count), 0, bits, call.stream()),
                 "sort"));
    };
    if (sort(nullptr)) sort(call.scratch<std::byte>(static_cast<Index>(bytes)));
  };
  constexpr int kCodeBits = 8 * sizeof(typename Keys<T>::Code);
  const int row_bits = radix::bit_width(static_cast<radix::Code>(keys.rows - 1));
  const bool is_joined = kCodeBits == 32 && keys.width == 1;
  for (Index column = keys.width - 1; column >= 0; --column)
    sort_by({column, is_joined}, kCodeBits + (is_joined ? row_bits : 0));
  if (is_first || (!is_joined && row_bits > 0)) sort_by({-1, true}, row_bits + 1);
  call.launch(store_order<unsigned>, Items<>::grid(count), places.Current(), order, count,
              static_cast<unsigned>(keys.length));
}

}  // namespace
}  // namespace sort_detail

namespace {

struct AnyRows {
  template <typename T>
  static void sort(Frame& call, const sort_detail::Keys<T>& keys, std::int64_t* order) {
    if (keys.length <= sort_detail::kMaxShortRow) return ShortRows::sort(call, keys, order);
    if (!sort_detail::check_length(call, keys.length)) return;
    // CUB counts in ints here.
    const Index at_once = INT32_MAX / keys.length;
    for (Index first = 0; first < keys.rows; first += at_once) {
      sort_detail::Keys<T> part = keys;
      part.data += first * keys.length * keys.width;
      part.rows = min(at_once, keys.rows - first);
      sort_detail::sort_by_digits(call, part, order + first * keys.length);
    }
  }
};

}  // namespace

}  // namespace ingot::INGOT_ABI::cuda

#endif
