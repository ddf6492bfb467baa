// The arithmetic of cpu/narrow_tile.h on 8-bit integers. Included inside each target region, after
// that file and ingot/cpu/dot_products.h, so it has no guard.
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

/// Byte `index` of each word, as a signed number.
INGOT_INLINE Mask signed_byte(Bits words, int index) {
  return reinterpret_cast<Mask>(words << (24 - 8 * index)) >> 24;
}

/// A row is a plane of words for each part, then its start and its scale.
template <int kPlanes>
struct Int8Rows {
  static constexpr int kParts = kPlanes;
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

/// Gives a row of `length` bytes, which are padded to whole vectors, its planes and its start. The
/// bytes become signed when `flip` is applied. Returns their sum.
template <typename Steps>
INGOT_INLINE float spread_row(std::byte* row, Index length, Bits flip) {
  const Bits ones = Bits{} + (Steps::kIsBiased ? 0x01010101U : 0x81818181U);
  Vec total{};
  for (Index depth = 0; depth < length; depth += sizeof(Vec)) {
    const Bits words = to_bits(load_raw(row + depth)) ^ flip;
#pragma GCC unroll 4
    for (int part = 0; part < Steps::kParts; ++part) {
      const Vec left = Steps::left_part(words, part);
      store_raw(row + Steps::word(0, part) + depth, left);
      total = Steps::add_product(total, left, Steps::right_part(ones, part));
    }
  }
  const float sum = reduce_sum(sum_as_floats<Steps>(total));
  store_raw(row + Steps::kStart, Steps::kIsBiased ? -128 * static_cast<std::int32_t>(sum) : 0);
  return sum;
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

#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
// Assembly spares the dot product a target region of its own.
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

/// Even and odd bytes as 16-bit numbers, since the multiplication of bytes saturates.
struct PlainSteps : Int8Rows<2> {
  static constexpr bool kIsBiased = true;
  using Shorts = std::int16_t __attribute__((vector_size(kLanes * 4)));
  using UnsignedShorts = std::uint16_t __attribute__((vector_size(kLanes * 4)));

  static INGOT_INLINE Vec left_part(Bits words, int part) {
    return reinterpret_cast<Vec>(reinterpret_cast<Shorts>(part == 0 ? words << 8 : words) >> 8);
  }
  static INGOT_INLINE Vec right_part(Bits words, int part) {
    const auto pairs = reinterpret_cast<UnsignedShorts>(words);
    return reinterpret_cast<Vec>(part == 0 ? pairs & 255 : pairs >> 8);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
    Vec products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(products)
            : "v"(left), "v"(right));
    return sum;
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

#if INGOT_TARGET == INGOT_ISA_NEON
struct DotProductSteps : Int8Rows<1> {
  static constexpr bool kIsBiased = false;

  static INGOT_INLINE Vec left_part(Bits words, int /*part*/) { return from_bits(words); }
  static INGOT_INLINE Vec right_part(Bits words, int /*part*/) {
    return from_bits(words ^ 0x80808080U);
  }
  static INGOT_INLINE Vec add_product(Vec sum, Vec left, Vec right) {
#ifdef __ARM_FEATURE_DOTPROD
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(left), "w"(right));
#else
    // The same, encoded here: an assembler for Armv8.0 knows no SDOT, and `.arch` would take the
    // user's own extensions from the rest of the file.
    __asm__(
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
        "30,31\n.set .Lingot_v\\n,\\n\n.endr\n"
        ".inst 0x4e809400 + .Lingot_%0 + 32 * .Lingot_%1 + 65536 * .Lingot_%2"
        : "+w"(sum)
        : "w"(left), "w"(right));
#endif
    return sum;
  }
};
#else
using DotProductSteps = PlainSteps;
#endif
#endif

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
