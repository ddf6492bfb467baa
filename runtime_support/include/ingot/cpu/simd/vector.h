// Loads, stores, selection and reduction, for any lane count. Part of target_begin.h.
//
// A `count` is at least 1. It may exceed kLanes, which means a whole vector; memory past it is
// never touched, and spare lanes load as zero.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// The bits of each lane, unsigned so that shifts and sums may wrap.
using Bits = std::uint32_t __attribute__((vector_size(kLanes * 4)));

// Unlike memcpy, this type aliases only floats. Clang lowers an alignment only in a typedef.
typedef Vec UnalignedVec __attribute__((aligned(4)));  // NOLINT(modernize-use-using)

constexpr int kVectorsPerPanel = kPanelWidth / kLanes;

using LaneSequence = std::make_integer_sequence<int, kLanes>;

INGOT_INLINE Bits to_bits(Vec x) { return reinterpret_cast<Bits>(x); }
INGOT_INLINE Vec from_bits(Bits bits) { return reinterpret_cast<Vec>(bits); }

template <int... kLane>
INGOT_INLINE Vec broadcast(float value, std::integer_sequence<int, kLane...> /*lanes*/) {
  return Vec{(static_cast<void>(kLane), value)...};
}

template <int... kLane>
INGOT_INLINE Mask lane_numbers(std::integer_sequence<int, kLane...> /*lanes*/) {
  return Mask{kLane...};
}

/// Exchanges each lane with the one `kDistance` away, a power of two.
template <int kDistance, int... kLane>
INGOT_INLINE Vec swap_lanes(Vec x, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
}

/// Widens the first kLanes bytes of `bytes`, each 0 or 1, to a lane apiece.
template <int... kLane>
INGOT_INLINE Mask bytes_to_mask(Mask bytes, std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr Mask kOwnBit{(1 << kLane % 4 * 8)...};
  return (__builtin_shufflevector(bytes, bytes, (kLane / 4)...) & kOwnBit) == kOwnBit;
}

INGOT_INLINE Vec broadcast(float value) { return broadcast(value, LaneSequence{}); }
INGOT_INLINE Mask broadcast_mask(bool value) { return Mask{} - static_cast<std::int32_t>(value); }

/// 0, 1, 2 and so on.
INGOT_INLINE Vec iota() { return __builtin_convertvector(lane_numbers(LaneSequence{}), Vec); }

/// True in the lanes below `count`, which may be zero or negative here.
INGOT_INLINE Mask first_lanes(Index count) {
  return lane_numbers(LaneSequence{}) < static_cast<std::int32_t>(max(min(count, kLanes), 0));
}

/// True where `first` plus the lane's number is below `limit`. Nothing can overflow.
INGOT_INLINE Mask lanes_below(std::int64_t first, std::int64_t limit) {
  const auto gap = static_cast<std::uint64_t>(limit) - static_cast<std::uint64_t>(first);
  return first_lanes(limit < first ? 0 : gap < kLanes ? static_cast<Index>(gap) : kLanes);
}

/// The same where it is at most `limit`.
INGOT_INLINE Mask lanes_up_to(std::int64_t first, std::int64_t limit) {
  const auto gap = static_cast<std::uint64_t>(limit) - static_cast<std::uint64_t>(first);
  return first_lanes(limit < first ? 0 : gap < kLanes ? static_cast<Index>(gap) + 1 : kLanes);
}

INGOT_INLINE Vec select(Mask mask, Vec if_true, Vec if_false) { return mask ? if_true : if_false; }

/// Lane i of the result is lane `sources[i]` of `x`.
INGOT_INLINE Vec permute(Vec x, Mask sources) {
#ifdef __clang__
  Vec result;
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = x[sources[lane]];
  return result;
#else
  return __builtin_shuffle(x, sources);
#endif
}

INGOT_INLINE Vec load(const float* source) {
  return *reinterpret_cast<const UnalignedVec*>(source);
}

INGOT_INLINE Vec load(const float* source, Index count) {
  return __builtin_expect(count >= kLanes, 1) ? load(source) : load_partial(source, count);
}

INGOT_INLINE void store(float* target, Vec value) {
  *reinterpret_cast<UnalignedVec*>(target) = value;
}

INGOT_INLINE void store(float* target, Vec value, Index count) {
  if (__builtin_expect(count >= kLanes, 1)) {
    store(target, value);
  } else {
    store_partial(target, value, count);
  }
}

template <int... kLane>
INGOT_INLINE Vec gather(const float* source, Index stride, Index last,
                        std::integer_sequence<int, kLane...> /*lanes*/) {
  return Vec{source[min(kLane, last) * stride]...};
}

INGOT_INLINE Vec load_strided(const float* source, Index stride, Index count = kLanes) {
  if (count >= kLanes) return gather(source, stride, kLanes, LaneSequence{});
  return select(first_lanes(count), gather(source, stride, count - 1, LaneSequence{}), Vec{});
}

INGOT_INLINE void store_strided(float* target, Index stride, Vec value, Index count = kLanes) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane >= count) break;
    target[lane * stride] = value[lane];
  }
}

INGOT_INLINE Mask load(const bool* source) {
  Mask words{};
#pragma GCC unroll 4
  for (int index = 0; index < kLanes / 4; ++index) {
    std::int32_t word = 0;
    __builtin_memcpy(&word, source + 4 * index, 4);
    words[index] = word;
  }
  return bytes_to_mask(words, LaneSequence{});
}

INGOT_INLINE Mask load(const bool* source, Index count) {
  if (__builtin_expect(count >= kLanes, 1)) return load(source);
  Mask result{};
  for (Index lane = 0; lane < count; ++lane) result[lane] = source[lane] ? -1 : 0;
  return result;
}

INGOT_INLINE void store(bool* target, Mask mask) {
  using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
  const Bytes bytes = __builtin_convertvector(mask & 1, Bytes);
  __builtin_memcpy(target, &bytes, kLanes);
}

INGOT_INLINE void store(bool* target, Mask mask, Index count) {
  if (__builtin_expect(count >= kLanes, 1)) {
    store(target, mask);
  } else {
    for (Index lane = 0; lane < count; ++lane) target[lane] = mask[lane] != 0;
  }
}

INGOT_INLINE Mask is_nan(Vec x) { return x != x; }  // NOLINT(misc-redundant-expression)
INGOT_INLINE Vec abs(Vec x) { return from_bits(to_bits(x) & 0x7fffffffU); }

/// A NaN on either side propagates, as in torch.maximum.
INGOT_INLINE Vec maximum(Vec a, Vec b) { return select(is_nan(b), b, clamp_min(a, b)); }
INGOT_INLINE Vec minimum(Vec a, Vec b) { return select(is_nan(b), b, clamp_max(a, b)); }

/// Totals that float32 would let drift. It is wider than a register, so it is never passed by
/// value.
using WideVec = double __attribute__((vector_size(kLanes * 8)));

INGOT_INLINE void add_to(WideVec& total, Vec x) { total += __builtin_convertvector(x, WideVec); }
INGOT_INLINE Vec narrowed(const WideVec& total) { return __builtin_convertvector(total, Vec); }

/// The last two are cheaper, for lanes that hold no NaN.
enum class LaneFold { kSum, kProduct, kMaximum, kMinimum, kMaximumOfNumbers, kMinimumOfNumbers };

template <LaneFold kFold>
INGOT_INLINE Vec combine(Vec a, Vec b) {
  if constexpr (kFold == LaneFold::kSum) return a + b;
  if constexpr (kFold == LaneFold::kProduct) return a * b;
  if constexpr (kFold == LaneFold::kMaximum) return maximum(a, b);
  if constexpr (kFold == LaneFold::kMinimum) return minimum(a, b);
  return kFold == LaneFold::kMaximumOfNumbers ? clamp_min(a, b) : clamp_max(a, b);
}

template <LaneFold kFold, int kDistance = kLanes / 2>
INGOT_INLINE float fold_lanes(Vec x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return fold_lanes<kFold, kDistance / 2>(
        combine<kFold>(x, swap_lanes<kDistance>(x, LaneSequence{})));
  }
}

/// Folds runs of 2 * kHalf lanes, in as many vectors at once, and overwrites those. Each run of the
/// result has that run's value for each vector in turn.
template <LaneFold kFold, int kHalf, int... kLane>
INGOT_INLINE Vec fold_runs(Vec* vectors, std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 8
  for (int i = 0; i < kHalf; ++i) {
    const Vec upper = vectors[i];
    const Vec lower = vectors[i + kHalf];
    vectors[i] = combine<kFold>(
        __builtin_shufflevector(upper, lower, ((kLane & kHalf) != 0 ? kLanes + kLane : kLane)...),
        __builtin_shufflevector(
            upper, lower, ((kLane & kHalf) != 0 ? kLanes + kLane - kHalf : kLane + kHalf)...));
  }
  if constexpr (kHalf > 1) return fold_runs<kFold, kHalf / 2>(vectors, lanes);
  return vectors[0];
}

/// Lane i of the result is the fold of `vectors[i]`.
template <LaneFold kFold>
INGOT_INLINE Vec fold_each(Vec (&vectors)[kLanes]) {
  return fold_runs<kFold, kLanes / 2>(vectors, LaneSequence{});
}

INGOT_INLINE float reduce_sum(Vec x) { return fold_lanes<LaneFold::kSum>(x); }
INGOT_INLINE float reduce_product(Vec x) { return fold_lanes<LaneFold::kProduct>(x); }
INGOT_INLINE float reduce_maximum(Vec x) {
  return lane_bits(is_nan(x)) != 0 ? __builtin_nanf("")
                                   : fold_lanes<LaneFold::kMaximumOfNumbers>(x);
}
INGOT_INLINE float reduce_minimum(Vec x) {
  return lane_bits(is_nan(x)) != 0 ? __builtin_nanf("")
                                   : fold_lanes<LaneFold::kMinimumOfNumbers>(x);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
