// The forms in which rows meet an archive's own codes. Included inside each target region, after
// cpu/int8_arithmetic.h, so it has no guard.
//
// A `Steps` takes each four codes in kParts parts, for each of which a row has a word:
//
//   kOnes                           a one in each place of a word that a part keeps
//   Vec right(codes)                such a part, as add_product takes it
//   Vec add_product(sum, left, right)
//   Vec as_floats(sum)
//   kLongestStretch                 with more depths, a sum might overflow
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace levels_detail {

constexpr Index kMostStretches = kInt8PassDepth / kLevelGroupUnit;
constexpr Index kEndlessGroup = Index{1} << 30;

/// What a unit of a row's words is worth in one stretch, and the sum of what they stand for.
struct StretchNote {
  float step, sum;
};

/// A row has its words, a note for each stretch, and perhaps what is to be added to all its words.
template <int kWordParts>
struct LevelRows {
  static constexpr int kParts = kWordParts;
  static constexpr bool kHasSteps = kParts == 2, kHasZeros = kParts == 1;
  static constexpr Index kNotes = kParts * kInt8PassDepth;
  static constexpr Index kZero = kNotes + kMostStretches * sizeof(StretchNote);
  static constexpr Index kRowBytes = kZero + kLineBytes;
  static_assert(kRowBytes <= kMostPackedRowBytes);
  static constexpr Index kLongestStretch = 256;
  static_assert(kLongestStretch * 255 * 32767 < std::int64_t{1} << 31);

  static INGOT_INLINE Vec right(Bits codes) { return from_bits(codes); }
  static INGOT_INLINE Vec as_floats(Vec sum) { return to_floats(reinterpret_cast<Mask>(sum)); }
};

struct ByteRows : LevelRows<1> {
  static constexpr std::uint32_t kOnes = 0x01010101;

  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return DotProductSteps::add_product(sum, left, right);
  }
};

#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2 || \
    INGOT_TARGET == INGOT_ISA_SIMD128
template <bool kDotProducts>
struct RealSteps : LevelRows<2> {
  static constexpr std::uint32_t kOnes = 0x00010001;

  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return add_short_products<kDotProducts>(sum, left, right);
  }
};

#endif

#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
struct NibbleSteps : ByteRows {
  static constexpr Index kLongestStretch = 32;
  static_assert(kLongestStretch / 2 * 15 * 128 <= 32767);

  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return add_byte_products(sum, left, right);
  }
  static INGOT_INLINE Vec as_floats(Vec sum) { return ByteRows::as_floats(join_halves(sum)); }
};

template <bool kDotProducts>
using WholeSteps = std::conditional_t<kDotProducts, ByteRows, NibbleSteps>;
#else
struct FloatSteps : LevelRows<4> {
  static constexpr std::uint32_t kOnes = 1;

  static INGOT_INLINE Vec right(Bits codes) { return to_floats(reinterpret_cast<Mask>(codes)); }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return fma(left, right, sum);
  }
  static INGOT_INLINE Vec as_floats(Vec sum) { return sum; }
};

#if INGOT_TARGET != INGOT_ISA_SIMD128
template <bool kDotProducts>
using RealSteps = FloatSteps;
#endif
template <bool kDotProducts>
using WholeSteps =
    std::conditional_t<kDotProducts && INGOT_TARGET == INGOT_ISA_NEON, ByteRows, FloatSteps>;
#endif

/// No stretch crosses the end of a group or of a pass.
template <typename Steps>
Index stretch_of(const LevelFactors& factors) {
  const Index longest = factors.group_size == kEndlessGroup
                            ? Steps::kLongestStretch
                            : min(factors.group_size & -factors.group_size, kDepthBlock);
  return min(longest, Steps::kLongestStretch);
}

/// Exchanges the middle two of each four lanes.
template <int... kLane>
INGOT_INLINE Vec evens_first(Vec x, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kLane % 4 == 1 || kLane % 4 == 2 ? kLane ^ 3 : kLane)...);
}

INGOT_INLINE StretchNote write_shorts(const float* values, Index count, std::byte* words) {
  using Halves = std::int16_t __attribute__((vector_size(kLanes * 2)));
  Vec largest{}, zero_if_finite{}, sum{};
  for (Index i = 0; i < count; i += kLanes) {
    largest = clamp_min(largest, abs(load(values + i)));
    zero_if_finite = fma(load(values + i), Vec{}, zero_if_finite);
  }
  const float limit =
      fold_lanes<LaneFold::kMaximumOfNumbers>(clamp_min(largest, broadcast(0x1p-110F)));
  for (Index i = 0; i < count; i += kLanes) {
    const Vec whole = round(load(values + i) * (32767 / limit));
    store_raw(words + i * 2,
              __builtin_convertvector(to_integers(evens_first(whole, LaneSequence{})), Halves));
    sum += whole;
  }
  return {limit / 32767, reduce_sum(sum + zero_if_finite) * (limit / 32767)};
}

template <typename Steps>
void pack_level_row(const NarrowFormat& format, const float* source, RowRuns runs,
                    std::byte* packed) {
  alignas(64) float values[kInt8PassDepth + 2 * kPanelWidth];
  const Index end = write_runs(source, runs, FloatWriter{reinterpret_cast<std::byte*>(values)});
  const Index length = round_up(end, kPanelWidth), stretch = stretch_of<Steps>(*format.factors);
  float zero = 0;
  if constexpr (Steps::kHasZeros) {
    Vec least = broadcast(values[0]);
    for (Index i = 0; i < end; i += kLanes)
      least = minimum(least, select(first_lanes(end - i), load(values + i), least));
    zero = reduce_minimum(least) + 128;
    store_raw(packed + Steps::kZero, zero);
  }
  for (Index i = end; i < length; i += kLanes) store(values + i, broadcast(zero));
  std::byte* note = packed + Steps::kNotes;
  for (Index first = 0; first < length; first += stretch, note += sizeof(StretchNote)) {
    const Index count = min(stretch, length - first);
    if constexpr (Steps::kHasSteps) {
      store_raw(note, write_shorts(values + first, count, packed + first * 2));
      continue;
    }
    Vec sum{};
    for (Index i = first; i < first + count; i += kLanes) {
      const Vec value = load(values + i) - zero;
      if constexpr (Steps::kHasZeros) {
        store_raw(packed + i, low_bytes(to_integers(value), LaneSequence{}));
      } else {
        store_raw(packed + i * 4, value);
      }
      sum += value;
    }
    store_raw(note, StretchNote{1, reduce_sum(sum)});
  }
}

/// A row of ByteRows.
inline void write_ones(Index length, Index stretch, std::byte* packed) {
  __builtin_memset(packed, 1, length);
  __builtin_memset(packed + length, 0, round_up(length, 8) - length);
  std::byte* note = packed + ByteRows::kNotes;
  for (Index first = 0; first < length; first += stretch, note += sizeof(StretchNote))
    store_raw(note, StretchNote{1, static_cast<float>(min(stretch, length - first))});
}

}  // namespace levels_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
