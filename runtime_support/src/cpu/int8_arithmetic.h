// The arithmetic of cpu/narrow_tile.h on 8-bit integers. Included inside each target region, after
// that file, cpu/arm_matrices.h and ingot/cpu/dot_products.h, so it has no guard.
//
// A packed row starts with its signed bytes. Weights are unsigned, 128 above their value, as x86's
// dot product wants one operand; a row's sums start from what cancels that. All sums are exact.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

constexpr Index kInt8PassDepth = 4 * kPassLines;

/// That of gemm_int8.
NarrowFormat int8_format();

INGOT_INLINE bool has_int8_dot_products() {
  return uses_int8_dot_products(static_cast<Isa>(INGOT_TARGET - INGOT_ISA_PORTABLE));
}

INGOT_INLINE Vec add_words(Vec a, Vec b) { return from_bits(to_bits(a) + to_bits(b)); }

using Shorts = std::int16_t __attribute__((vector_size(kLanes * 4)));
using UnsignedShorts = std::uint16_t __attribute__((vector_size(kLanes * 4)));

INGOT_INLINE Vec add_halves(Vec a, Vec b) {
  return reinterpret_cast<Vec>(reinterpret_cast<UnsignedShorts>(a) +
                               reinterpret_cast<UnsignedShorts>(b));
}

/// The nearest signed bytes to four vectors of values that are in their range, in order.
INGOT_INLINE Vec nearest_bytes(Vec (&values)[4]) {
#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
#pragma GCC unroll 4
  for (Vec& value : values) __asm__("vcvtps2dq %0, %0" : "+v"(value));
  __asm__("vpackssdw %1, %0, %0" : "+v"(values[0]) : "v"(values[1]));
  __asm__("vpackssdw %1, %0, %0" : "+v"(values[2]) : "v"(values[3]));
  __asm__("vpacksswb %1, %0, %0" : "+v"(values[0]) : "v"(values[2]));
  // Those work within each 128 bits.
  const Mask lanes = lane_numbers(LaneSequence{});
  Vec ordered;
  __asm__("vpermd %1, %2, %0"
          : "=v"(ordered)
          : "v"(values[0]), "v"(lanes % (kLanes / 4) * 4 + lanes / (kLanes / 4)));
  return ordered;
#else
  std::byte bytes[sizeof(Vec)];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    // The sum rounds to a whole number, whose low byte is the result.
    const Vec shifted = pin(values[i]) + 0x1.8p23F;
    store_raw(bytes + i * kLanes, low_bytes(reinterpret_cast<Mask>(shifted), LaneSequence{}));
  }
  return load_raw(bytes);
#endif
}

/// Byte `index` of each word, as a signed number.
INGOT_INLINE Mask signed_byte(Bits words, int index) {
  return reinterpret_cast<Mask>(words << (24 - 8 * index)) >> 24;
}

/// A row is a plane of words for each part, then its start and its scale.
template <int kPlanes>
struct Int8Rows {
  static constexpr int kParts = kPlanes, kRunLines = 0;
  static constexpr Index kLineDepth = 4;
  static constexpr Index kStart = kPlanes * kInt8PassDepth, kScale = kStart + 4;
  static constexpr Index kRowBytes = kStart + kLineBytes;

  static INGOT_INLINE Index word(Index step, int part) { return step * 4 + part * kInt8PassDepth; }
  static INGOT_INLINE Vec start(const std::byte* row) { return broadcast_word(row + kStart); }
};

template <typename Steps>
INGOT_INLINE Vec sum_as_floats(Vec sum) {
  return Steps::kParts < 4 ? __builtin_convertvector(reinterpret_cast<Mask>(sum), Vec) : sum;
}

/// Writes a vector of a row's signed bytes to its planes, and adds them to the lanes of `total`.
template <typename Steps>
INGOT_INLINE Vec spread_bytes(Bits words, std::byte* target, Vec total) {
  const Bits ones = Bits{} + (Steps::kIsBiased ? 0x01010101U : 0x81818181U);
#pragma GCC unroll 4
  for (int part = 0; part < Steps::kParts; ++part) {
    const Vec left = Steps::left_part(words, part);
    store_raw(target + Steps::word(0, part), left);
    total = Steps::add_product(total, left, Steps::right_part(ones, part));
  }
  return total;
}

template <typename Steps>
INGOT_INLINE void note_start(std::byte* row, float sum_of_bytes) {
  const auto sum = static_cast<std::int32_t>(sum_of_bytes);
  store_raw(row + Steps::kStart, Steps::kIsBiased ? -128 * sum : 0);
}

/// Gives a row of `length` signed bytes, which are padded to whole vectors, its planes and its
/// start.
template <typename Steps>
INGOT_INLINE void spread_row(std::byte* row, Index length) {
  Vec total{};
  for (Index depth = 0; depth < length; depth += sizeof(Vec))
    total = spread_bytes<Steps>(to_bits(load_raw(row + depth)), row + depth, total);
  note_start<Steps>(row, reduce_sum(sum_as_floats<Steps>(total)));
}

/// Completes `Steps`, which has `left_part`, `right_part`, `add_product` and kIsBiased.
template <typename Steps>
struct Int8Arithmetic : Steps {
  static constexpr Index kDepthUnit = kDepthBlock;  // The rotation fills the whole block.

  static INGOT_INLINE Vec right(const std::byte* line, int vector, int part) {
    return Steps::right_part(to_bits(load_raw(line + vector * sizeof(Vec))), part);
  }
  static INGOT_INLINE Vec finish(Vec sum, const std::byte* row, const std::byte* scales,
                                 Vec earlier) {
    return fma(sum_as_floats<Steps>(sum) * load_raw(scales), broadcast_word(row + Steps::kScale),
               earlier);
  }
};

#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2 || \
    INGOT_TARGET == INGOT_ISA_SIMD128
/// Adds to each word the two products of its signed halves.
template <bool kDotProducts>
INGOT_INLINE Vec add_short_products(Vec sum, Vec left, Vec right) {
#if INGOT_TARGET == INGOT_ISA_SIMD128
  const Mask products = __builtin_wasm_dot_s_i32x4_i16x8(reinterpret_cast<Shorts>(left),
                                                         reinterpret_cast<Shorts>(right));
  sum = add_words(sum, reinterpret_cast<Vec>(products));
#else
  if constexpr (kDotProducts) {
#if INGOT_TARGET == INGOT_ISA_AVX512
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(right), "v"(left));
#else
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(right), "x"(left));
#endif
  } else {
    Vec products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(products)
            : "v"(left), "v"(right));
  }
#endif
  return sum;
}

/// Even and odd bytes as 16-bit numbers, since the multiplication of bytes saturates.
struct PlainSteps : Int8Rows<2> {
  static constexpr bool kIsBiased = true;

  static INGOT_INLINE Vec left_part(Bits words, int part) {
    return reinterpret_cast<Vec>(reinterpret_cast<Shorts>(part == 0 ? words << 8 : words) >> 8);
  }
  static INGOT_INLINE Vec right_part(Bits words, int part) {
    const auto pairs = reinterpret_cast<UnsignedShorts>(words);
    return reinterpret_cast<Vec>(part == 0 ? pairs & 255 : pairs >> 8);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return add_short_products<false>(sum, left, right);
  }
};

#else
/// Floats hold every sum of one pass exactly.
struct PlainSteps : Int8Rows<4> {
  static_assert(kInt8PassDepth * 128 * 128 <= 1 << 24);
  static constexpr bool kIsBiased = false;

  static INGOT_INLINE Vec left_part(Bits words, int part) {
    return __builtin_convertvector(signed_byte(words, part), Vec);
  }
  static INGOT_INLINE Vec right_part(Bits words, int part) {
    return left_part(words ^ 0x80808080U, part);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return fma(left, right, sum);
  }
};
#endif

#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
/// Adds to each half of a word the two products of its signed and unsigned bytes. Those two
/// saturate together, and the sum wraps around.
INGOT_INLINE Vec add_byte_products(Vec sum, Vec signed_bytes, Vec unsigned_bytes) {
  Vec products;
  __asm__("vpmaddubsw %2, %3, %1\n\tvpaddw %1, %0, %0"
          : "+v"(sum), "=&v"(products)
          : "v"(signed_bytes), "v"(unsigned_bytes));
  return sum;
}

/// The sum of the signed halves of each word, times those of `factors`.
INGOT_INLINE Vec join_halves(Vec halves, Vec factors = from_bits(Bits{} + 0x00010001U)) {
  __asm__("vpmaddwd %1, %0, %0" : "+v"(halves) : "vm"(factors));
  return halves;
}

struct DotProductSteps : Int8Rows<1> {
  static constexpr bool kIsBiased = true;

  static INGOT_INLINE Vec left_part(Bits words, int /*part*/) { return from_bits(words); }
  static INGOT_INLINE Vec right_part(Bits words, int /*part*/) { return from_bits(words); }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
#if INGOT_TARGET == INGOT_ISA_AVX512
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(right), "v"(left));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(right), "x"(left));
#endif
    return sum;
  }
};

/// For rows in which the two bytes of no half of a word add up to more than 128, either way, so
/// that nothing saturates, and which keep to kMaxInputNorm. To make up for the levels that this
/// costs, the unit of each block is a multiple of the row's.
struct BytePairSteps : DotProductSteps {
  static constexpr int kRunLines = kShortSumDepth / kLineDepth;
  /// For each run: the start of its short sums, then its multiple in both halves of a word.
  static constexpr Index kRunNotes = DotProductSteps::kRowBytes;
  static constexpr Index kRowBytes = kRunNotes + 4 * kLineBytes;
  static_assert(kInt8PassDepth / kShortSumDepth * 8 <= 4 * kLineBytes);
  static constexpr int kLargestMultiple = 512;
  static_assert(kInt8PassDepth / 16 * kMaxInputNorm * 4 * 128 * kLargestMultiple < std::int64_t{1}
                                                                                       << 31);

  static INGOT_INLINE Vec multiples(const std::byte* row, Index run) {
    return broadcast_word(row + kRunNotes + run * 8 + 4);
  }
  static INGOT_INLINE Vec weighed(Vec sum, const std::byte* row, Index run) {
    return from_bits(to_bits(sum) * (to_bits(multiples(row, run)) >> 16));
  }
  static INGOT_INLINE Vec run_start(const std::byte* /*row*/, Index /*run*/) { return Vec{}; }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    __asm__("vpmaddubsw %1, %0, %0" : "+v"(right) : "v"(left));
    return add_words(sum, join_halves(right));
  }
  static INGOT_INLINE void end_run(Vec& total, Vec sum, const std::byte* row, Index run) {
    total = add_words(total, weighed(sum, row, run));
  }
};

/// For such rows, and panels that suit short sums. A sum may wrap on its way, but ends in range.
struct ShortSumSteps : BytePairSteps {
  static INGOT_INLINE Vec joined(Vec halves, std::uint32_t multiple) {
    return join_halves(halves, from_bits(Bits{} + multiple * 0x10001U));
  }
  static INGOT_INLINE Vec start(const std::byte* /*row*/) { return Vec{}; }
  static INGOT_INLINE Vec run_start(const std::byte* row, Index run) {
    return broadcast_word(row + kRunNotes + run * 8);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return add_byte_products(sum, left, right);
  }
  static INGOT_INLINE void end_run(Vec& total, Vec sum, const std::byte* row, Index run) {
    sum = join_halves(sum, multiples(row, run));
    __asm__("vpaddd %0, %1, %1\n\tvmovups %1, %0" : "+m"(total), "+v"(sum));
  }
};
#else
#if INGOT_TARGET == INGOT_ISA_NEON
struct DotProductSteps : Int8Rows<1> {
  static constexpr bool kIsBiased = false;

  static INGOT_INLINE Vec left_part(Bits words, int /*part*/) { return from_bits(words); }
  static INGOT_INLINE Vec right_part(Bits words, int /*part*/) {
    return from_bits(words ^ 0x80808080U);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    return add_by_instruction<kSdot>(sum, left, right);
  }
};
#else
using DotProductSteps = PlainSteps;
#endif

/// Only x86 has a use for bounds.
using BytePairSteps = PlainSteps;
using ShortSumSteps = PlainSteps;
#endif

/// A strip by the CPU's dot products, or by its products of small matrices.
template <typename Arithmetic>
void multiply_by_dot_products(const NarrowStrip& strip) {
#if INGOT_TARGET == INGOT_ISA_NEON
  if (uses_int8_matrix_products(Isa::kNeon))
    return multiply_matrix_strip<Arithmetic, kSmmla>(strip);
#endif
  multiply_narrow_strip<Arithmetic>(strip);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
