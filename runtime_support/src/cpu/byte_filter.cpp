// Vectors run along `inner`. Where that is short, as for the pixels of a row, each lane takes a
// row.
#ifndef INGOT_TARGET
#include <ingot/byte_filter.h>

#include <cstring>

#define INGOT_TARGET_SOURCE "cpu/byte_filter.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

void filter_bytes(Context& context, const ByteFilter& arguments) {
  INGOT_FOR_ISA(best_isa(), byte_filter_detail::run_byte_filter)(context, arguments);
}

}  // namespace ingot::INGOT_ABI
#else
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace byte_filter_detail {

using Sums = std::int32_t __attribute__((vector_size(sizeof(Vec))));
constexpr Index kVectorBytes = sizeof(Vec);

INGOT_INLINE Sums load_words(const std::uint8_t* first, Index bytes) {
  Sums words{};
  if (bytes >= kVectorBytes) {
    std::memcpy(&words, first, kVectorBytes);
  } else {
    std::memcpy(&words, first, bytes);
  }
  return words;
}

/// Rounds, and keeps to the range of a byte.
INGOT_INLINE Sums to_levels(Sums sums, int bits) {
  const Sums levels = (sums + (1 << (bits - 1))) >> bits, zero{};
  return levels < 0 ? zero : levels > 255 ? zero + 255 : levels;
}

/// A lane has four neighbouring bytes, and a sum for each.
void filter_line(const ByteFilter& all, Index line) {
  const Index at = line % all.to;
  const std::uint8_t* first = all.input + (line / all.to * all.from + all.starts[at]) * all.inner;
  const auto bits = static_cast<int>(*all.fraction_bits);
  for (Index left = 0; left < all.inner; left += kVectorBytes) {
    Sums sums[4] = {};
    for (Index tap = 0; tap < all.counts[at]; ++tap) {
      const Sums words = load_words(first + tap * all.inner + left, all.inner - left);
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k)
        sums[k] += (words >> (8 * k) & 255) * all.weights[at * all.width + tap];
    }
    Bits levels{};
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k)
      levels |= reinterpret_cast<Bits>(to_levels(sums[k], bits)) << (8 * k);
    std::memcpy(all.output + line * all.inner + left, &levels, min(all.inner - left, kVectorBytes));
  }
}

/// A stretch of several rows, transposed so that each lane has four bytes of its own row.
class RowWindow {
 public:
  /// Spare lanes repeat the last row.
  RowWindow(const std::uint8_t* first, Index rows, Index length)
      : first_(first), rows_(rows), length_(length) {}

  INGOT_INLINED Sums byte(Index position) {
    if (position < begin_ || position >= begin_ + kBytes) move_to(position);
    const auto place = static_cast<unsigned>(position - begin_);
    return reinterpret_cast<Sums>(words_[place / 4]) >> (place % 4 * 8) & 255;
  }

 private:
  static constexpr Index kBytes = 1024;

  /// Neighbouring outputs overlap, so it starts a little earlier.
  void move_to(Index position) {
    begin_ = max(position - kBytes / 8, 0);
    for (Index left = begin_; left < min(begin_ + kBytes, length_); left += kVectorBytes) {
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane)
        square[lane] = reinterpret_cast<Vec>(
            load_words(first_ + min(lane, rows_ - 1) * length_ + left, length_ - left));
      transpose<kLanes / 2>(square, LaneSequence{});
#pragma GCC unroll 16
      for (int k = 0; k < kLanes; ++k) words_[(left - begin_) / 4 + k] = square[k];
    }
  }

  const std::uint8_t* first_;
  Index rows_, length_, begin_ = -kBytes;
  Vec words_[kBytes / 4];
};

void filter_rows(const ByteFilter& filter, Index first_row) {
  const ByteFilter all = filter;  // A store of a byte might change the original.
  const Index rows = min(all.outer - first_row, kLanes), length = all.to * all.inner;
  const auto bits = static_cast<int>(*all.fraction_bits);
  RowWindow window(all.input + first_row * all.from * all.inner, rows, all.from * all.inner);
  Vec square[kLanes] = {};
  Index done = 0;
  for (Index at = 0; at < all.to; ++at) {
    for (Index channel = 0; channel < all.inner; ++channel) {
      Sums sums{};
      for (Index tap = 0; tap < all.counts[at]; ++tap)
        sums += window.byte((all.starts[at] + tap) * all.inner + channel) *
                all.weights[at * all.width + tap];
      const Index place = done++ % kVectorBytes;
      const Bits earlier = place % 4 == 0 ? Bits{} : to_bits(square[place / 4]);
      square[place / 4] =
          from_bits(earlier | reinterpret_cast<Bits>(to_levels(sums, bits)) << (place % 4 * 8));
      if (place + 1 < kVectorBytes && done < length) continue;
      transpose<kLanes / 2>(square, LaneSequence{});
      for (Index lane = 0; lane < rows; ++lane)
        std::memcpy(all.output + (first_row + lane) * length + done - place - 1, &square[lane],
                    place + 1);
    }
  }
}

void run_byte_filter(Context& context, const ByteFilter& all) {
  const bool is_short = all.inner < kLanes;
  const Index count = is_short ? ceil_div(all.outer, kLanes) : all.outer * all.to;
  const Index cost = all.width * all.inner * (is_short ? 4 * all.to : 1);
  parallel_for(context, count, cost, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k)
      is_short ? filter_rows(all, k * kLanes) : filter_line(all, k);
  });
}

}  // namespace byte_filter_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
