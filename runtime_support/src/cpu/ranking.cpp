// Finds the rank of each of a few keys by comparing it with all, which takes no branch.
#ifndef INGOT_TARGET
#include <ingot/ranking.h>

#define INGOT_TARGET_SOURCE "cpu/ranking.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

bool sort_by_counting(const float* keys, Index length, bool descending, std::int64_t* order) {
  return INGOT_FOR_ISA(best_isa(), ranking_detail::sort_few_floats)(keys, length, descending,
                                                                    order);
}

bool top_by_counting(const float* keys, Index length, bool descending, Index count,
                     std::int64_t* order) {
  return INGOT_FOR_ISA(best_isa(), ranking_detail::select_best_floats)(keys, length, descending,
                                                                       count, order);
}

}  // namespace ingot::INGOT_ABI
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace ranking_detail {

constexpr Index kMaxRanked = 768;

/// Some keys as integers that ascend in the wanted order, and then their ranks.
class Ranks {
 public:
  Ranks(const float* keys, Index count, bool descending) {
    for (Index first = 0; first < count; first += kLanes) {
      const Vec x = load(keys + first, count - first);
      const auto size = reinterpret_cast<Mask>(abs(x));
      const Mask code = is_nan(x) ? Mask{} + 0x7fc00000 : x < 0.0F ? -size : size;
      store_integers(codes_ + first, descending ? -code : code);
    }
    for (Index first = 0; first < count; first += kLanes) {
      const Mask own = load_integers(codes_ + first);
      // An earlier key goes first if it is equal. True is -1.
      Mask before{}, after{};
#pragma GCC unroll 4
      for (Index other = 0; other < first; ++other) before -= codes_[other] <= own;
      const Index end = min(first + kLanes, count);
      for (Index other = first; other < end; ++other) {
        const Mask is_later =
            lane_numbers(LaneSequence{}) > static_cast<std::int32_t>(other - first);
        before -= codes_[other] < own - is_later;
      }
#pragma GCC unroll 4
      for (Index other = end; other < count; ++other) after -= codes_[other] < own;
      store_integers(ranks_ + first, before + after);
    }
  }

  Index rank(Index key) const { return ranks_[key]; }
  bool are_equal(Index a, Index b) const { return codes_[a] == codes_[b]; }

 private:
  std::int32_t codes_[kMaxRanked], ranks_[kMaxRanked];
};

bool sort_few_floats(const float* keys, Index length, bool descending, std::int64_t* order) {
  if (length > 16 * kLanes) return false;
  const Ranks ranks(keys, length, descending);
  for (Index key = 0; key < length; ++key) order[ranks.rank(key)] = key;
  return true;
}

/// A value that at least `count` keys times `sign` reach, and likely not many more: they are dealt
/// into `groups`, and it is the best of the group whose best has that rank.
float likely_bound(const float* keys, Index length, float sign, Index count, Index groups) {
  alignas(64) float bests[kMaxRanked];
  store(bests, broadcast(-__builtin_inff()));
  for (Index group = kLanes; group < groups; group += kLanes) store(bests + group, load(bests));
  const Index run = min(max(length / groups / 4, 1), 8) * kLanes;
  for (Index first = 0, group = 0; first + run <= length; first += run) {
    Vec best = load(bests + group);
    for (Index at = first; at < first + run; at += kLanes) {
      const Vec x = load(keys + at) * sign;
      best = select(x > best, x, best);
    }
    store(bests + group, best);
    group = group + kLanes < groups ? group + kLanes : 0;
  }
  const Ranks ranks(bests, groups, true);
  float bound = 0;
  for (Index group = 0; group < groups; ++group)
    bound = ranks.rank(group) == count - 1 ? bests[group] : bound;
  return bound;
}

/// Lists the positions of the keys that reach the bound or are NaN. Negative if they are too many.
Index gather_within(const float* keys, Index length, float sign, float bound, Index* positions) {
  constexpr Index kWord = 64;
  Index kept = 0;
  for (Index first = 0; first < length; first += kWord) {
    std::uint64_t below = 0;
    if (first + kWord <= length) {
#pragma GCC unroll 16
      for (Index at = 0; at < kWord; at += kLanes)
        below |= std::uint64_t{lane_bits(load(keys + first + at) * sign < bound)} << at;
    } else {
      below = ~std::uint64_t{0} << (length - first);
      for (Index at = first; at < length; ++at)
        below |= std::uint64_t{keys[at] * sign < bound} << (at - first);
    }
    for (std::uint64_t rest = ~below; rest != 0; rest &= rest - 1) {
      if (kept == kMaxRanked) return -1;
      positions[kept++] = first + __builtin_ctzll(rest);
    }
  }
  return kept;
}

bool select_best_floats(const float* keys, Index length, bool descending, Index count,
                        std::int64_t* order) {
  const Index groups = round_up(2 * count, kLanes);
  const float sign = descending ? 1 : -1;
  if (groups > 32 * kLanes) return false;
  Index positions[kMaxRanked];
  float candidates[kMaxRanked];
  const float bound =
      length < 2 * groups ? -__builtin_inff() : likely_bound(keys, length, sign, count, groups);
  const Index kept = gather_within(keys, length, sign, bound, positions);
  if (kept <= 0 || kept < count) return false;
  for (Index i = 0; i < kept; ++i) candidates[i] = keys[positions[i]];
  const Ranks ranks(candidates, kept, descending);
  Index sorted[kMaxRanked];
  for (Index i = 0; i < kept; ++i) sorted[ranks.rank(i)] = i;
  bool has_ties = false;
  for (Index rank = 1; rank < min(count + 1, kept); ++rank)
    has_ties |= ranks.are_equal(sorted[rank - 1], sorted[rank]);
  if (has_ties) return false;
  for (Index rank = 0; rank < count; ++rank) order[rank] = positions[sorted[rank]];
  return true;
}

}  // namespace ranking_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
