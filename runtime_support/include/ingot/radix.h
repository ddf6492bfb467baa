// Orders positions by the bits of their keys, in time that is linear in their number.
#ifndef INGOT_RADIX_H
#define INGOT_RADIX_H

#include <ingot/index.h>
#include <ingot/scalar.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace ingot::INGOT_ABI::radix {

using Code = std::uint64_t;

/// Up to this many positions are sorted by comparing them.
constexpr Index kFew = 24;
constexpr int kMaxDigitBits = 11;

/// An integer that is ordered as PyTorch orders keys: the zeros are equal, and so are all NaNs,
/// which come last.
template <typename T>
INGOT_HOST_DEVICE Code code_of(T key) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr int kTop = 8 * sizeof(T) - 1;
    constexpr Bits kSign = Bits{1} << kTop;
    const auto bits = bit_cast<Bits>(key);
    const Bits if_negative = Bits{0} - (bits >> kTop);
    const Bits code = kSign + (((bits & ~kSign) ^ if_negative) - if_negative);
    return key == key ? code : ~Bits{0};  // NOLINT(misc-redundant-expression)
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<Code>(static_cast<std::int64_t>(key)) ^ Code { 1 } << 63;
  } else {
    return key;
  }
}

inline int bit_width(Code value) { return value == 0 ? 0 : 64 - __builtin_clzll(value); }

/// No more counters than there are elements to count.
inline int digit_bits_for(Index count) {
  return std::clamp(bit_width(static_cast<Code>(count)) - 1, 5, kMaxDigitBits);
}

/// The leading bits in which some codes differ.
struct Prefix {
  template <typename CodeAt>
  Prefix(Index count, int max_bits, const CodeAt& code_at) {
    Code greatest = 0;
    for (Index at = 0; at < count; ++at) {
      const Code code = code_at(at);
      least = std::min(least, code);
      greatest = std::max(greatest, code);
    }
    const int width = bit_width(greatest - least);
    bits = std::min(width, max_bits);
    dropped = width - bits;
  }

  Code operator()(Code code) const { return (code - least) >> dropped; }

  Code least = ~Code{0};
  int bits = 0, dropped = 0;
};

/// Counts the codes before each one, which takes no branch that depends on them.
template <typename CodeOf>
void sort_few(std::int64_t* positions, Index count, const CodeOf& code_of) {
  Code codes[kFew];
  Index given[kFew];
  for (Index at = 0; at < count; ++at) {
    given[at] = positions[at];
    codes[at] = code_of(given[at]);
  }
  for (Index at = 0; at < count; ++at) {
    Index place = 0;
    for (Index other = 0; other < at; ++other) place += codes[other] <= codes[at];
    for (Index other = at + 1; other < count; ++other) place += codes[other] < codes[at];
    positions[place] = given[at];
  }
}

/// Copies the words in the order of one digit. Those with equal digits keep theirs.
[[gnu::noinline]] inline void distribute(const Code* from, Code* to, Index count, int shift,
                                         int bits) {
  const Code mask = (Code{1} << bits) - 1;
  Index starts[1 << kMaxDigitBits];
  std::fill_n(starts, mask + 1, 0);
  for (Index at = 0; at < count; ++at) ++starts[from[at] >> shift & mask];
  Index total = 0;
  for (Code digit = 0; digit <= mask; ++digit) {
    total += starts[digit];
    starts[digit] = total - starts[digit];
  }
  for (Index at = 0; at < count; ++at) to[starts[from[at] >> shift & mask]++] = from[at];
}

/// Sorts ascending positions by their codes, and keeps the order of equal ones. A word holds a
/// position under three digits of its code, which tell nearly all codes apart. The rest are sorted
/// again. `work` has room for `count`.
template <typename CodeOf>
void sort(std::int64_t* positions, std::int64_t* work, Index count, const CodeOf& code_of) {
  if (count <= kFew) {
    sort_few(positions, count, code_of);
    return;
  }
  const int position_bits = bit_width(static_cast<Code>(positions[count - 1]));
  const int digit_bits = digit_bits_for(count);
  const Prefix prefix(count, std::min(3 * digit_bits, 64 - position_bits),
                      [&](Index at) { return code_of(positions[at]); });
  auto* words = reinterpret_cast<Code*>(positions);
  auto* spare = reinterpret_cast<Code*>(work);
  for (Index at = 0; at < count; ++at) {
    words[at] |= prefix(code_of(positions[at])) << position_bits;
  }
  // Digits of equal size, since one of few values makes each count wait for the one before.
  for (int done = 0, passes = (prefix.bits + digit_bits - 1) / digit_bits; passes > 0; --passes) {
    const int bits = (prefix.bits - done) / passes;
    distribute(words, spare, count, position_bits + done, bits);
    done += bits;
    std::swap(words, spare);
  }
  const Code position_mask = (Code{1} << position_bits) - 1;
  for (Index begin = 0, end = 0; begin < count; begin = end) {
    const Code last_of_run = words[begin] | position_mask;
    for (; end < count && words[end] <= last_of_run; ++end) {
      positions[end] = static_cast<std::int64_t>(words[end] & position_mask);
    }
    if (prefix.dropped > 0 && end - begin > 1) {
      sort(positions + begin, work + begin, end - begin, code_of);
    }
  }
}

/// The positions that may still have a rank, in ascending order, and that rank among them.
struct Candidates {
  std::int64_t* positions;
  Index count, rank;

  /// Keeps those that share their leading digit with the one sought.
  template <typename PositionAt, typename CodeOf>
  void narrow(const PositionAt& position_at, const CodeOf& code_of) {
    const Index given = count;
    const auto code_at = [&](Index at) { return code_of(position_at(at)); };
    const Prefix prefix(given, digit_bits_for(given), code_at);
    if (prefix.bits == 0) {
      positions[0] = position_at(rank);
      *this = {positions, 1, 0};
      return;
    }
    Index counts[1 << kMaxDigitBits];
    std::fill_n(counts, Index{1} << prefix.bits, 0);
    for (Index at = 0; at < given; ++at) ++counts[prefix(code_at(at))];
    Code digit = 0;
    while (rank >= counts[digit]) rank -= counts[digit++];
    Index kept = 0;
    for (Index at = 0; at < given; ++at) {
      const Index position = position_at(at);
      positions[kept] = position;
      kept += prefix(code_of(position)) == digit;
    }
    count = kept;
  }
};

/// The position below `count` that `sort` would put at `rank`. `work` has room for `count`.
template <typename CodeOf>
Index select(std::int64_t* work, Index count, Index rank, const CodeOf& code_of) {
  Candidates left{work, count, rank};
  if (count > kFew) {
    left.narrow([](Index at) { return at; }, code_of);
  } else {
    for (Index at = 0; at < count; ++at) work[at] = at;
  }
  while (left.count > kFew) left.narrow([work](Index at) { return work[at]; }, code_of);
  sort_few(work, left.count, code_of);
  return work[left.rank];
}

}  // namespace ingot::INGOT_ABI::radix

#endif
