// Vectors of std::uint8_t or std::int8_t, as the floats that equal them. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

#if INGOT_TARGET == INGOT_ISA_AVX512
using Chars128 = char __attribute__((vector_size(16)));
using Chars256 = char __attribute__((vector_size(32)));

/// What the builtins for a masked vector of these point to.
template <typename Chars>
#ifdef __clang__
using MaskedElement = Chars;
#else
using MaskedElement = char;
#endif
#endif

/// As load_partial, for a vector of bytes or of 16-bit numbers.
template <typename Narrow>
INGOT_INLINE Narrow load_leading(const void* source, Index count) {
  constexpr Index kSize = sizeof(Narrow) / kLanes;
  Narrow result{};
#if INGOT_TARGET == INGOT_ISA_AVX512
  const std::uint32_t mask = (1U << count * kSize) - 1;
  if constexpr (kSize == 1) {
    result = reinterpret_cast<Narrow>(__builtin_ia32_loaddquqi128_mask(
        static_cast<const MaskedElement<Chars128>*>(source), Chars128{}, mask));
  } else {
    result = reinterpret_cast<Narrow>(__builtin_ia32_loaddquqi256_mask(
        static_cast<const MaskedElement<Chars256>*>(source), Chars256{}, mask));
  }
#else
  for (Index lane = 0; lane < count; ++lane) {
    auto element = result[0];
    __builtin_memcpy(&element, static_cast<const char*>(source) + lane * kSize, kSize);
    result[lane] = element;
  }
#endif
  return result;
}

template <typename Narrow>
INGOT_INLINE void store_leading(void* target, Narrow value, Index count) {
  constexpr Index kSize = sizeof(Narrow) / kLanes;
#if INGOT_TARGET == INGOT_ISA_AVX512
  const std::uint32_t mask = (1U << count * kSize) - 1;
  if constexpr (kSize == 1) {
    __builtin_ia32_storedquqi128_mask(static_cast<MaskedElement<Chars128>*>(target),
                                      reinterpret_cast<Chars128>(value), mask);
  } else {
    __builtin_ia32_storedquqi256_mask(static_cast<MaskedElement<Chars256>*>(target),
                                      reinterpret_cast<Chars256>(value), mask);
  }
#else
  for (Index lane = 0; lane < count; ++lane) {
    const auto element = value[lane];
    __builtin_memcpy(static_cast<char*>(target) + lane * kSize, &element, kSize);
  }
#endif
}

/// What storing and loading `x` would leave of it.
template <typename Byte>
INGOT_INLINE Vec wrap(Vec x) {
  constexpr int kLowest = static_cast<Byte>(-1) < 0 ? -128 : 0;
  return __builtin_convertvector(((to_integers(x) & 255) ^ -kLowest) + kLowest, Vec);
}

template <typename Byte, int... kLane>
INGOT_INLINE Vec load_bytes(const Byte* source, std::integer_sequence<int, kLane...> /*lanes*/) {
#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
  // Clang would load them in pieces.
  const auto& bytes = *reinterpret_cast<const Byte(*)[kLanes]>(source);
  Mask words;
  if constexpr (std::is_signed_v<Byte>) {
    __asm__("vpmovsxbd %1, %0" : "=v"(words) : "m"(bytes));
  } else {
    __asm__("vpmovzxbd %1, %0" : "=v"(words) : "m"(bytes));
  }
#else
  const Mask words{source[kLane]...};
#endif
  return __builtin_convertvector(words, Vec);
}

template <typename Byte>
INGOT_INLINE Vec load_bytes(const Byte* source, Index count = kLanes) {
  if (__builtin_expect(count >= kLanes, 1)) return load_bytes(source, LaneSequence{});
  using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
  const auto padded = load_leading<Bytes>(source, count);
  return load_bytes(reinterpret_cast<const Byte*>(&padded), LaneSequence{});
}

template <int... kLane>
INGOT_INLINE auto low_bytes(Mask x, std::integer_sequence<int, kLane...> /*lanes*/) {
  using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
  using AllBytes = std::int8_t __attribute__((vector_size(kLanes * 4)));
  // On AVX2, GCC 12 would convert lane by lane.
  if constexpr (kLanes != 8) return __builtin_convertvector(x, Bytes);
  const auto all = reinterpret_cast<AllBytes>(x);
  return Bytes(__builtin_shufflevector(all, all, (kLane * 4)...));
}

template <typename Byte>
INGOT_INLINE void store_bytes(Byte* target, Vec value, Index count = kLanes) {
  const auto bytes = low_bytes(to_integers(value), LaneSequence{});
  if (__builtin_expect(count >= kLanes, 1)) {
    // As words, since a store of bytes could change any pointer, and each would be loaded again.
    // NOLINTNEXTLINE(modernize-use-using): Clang lowers an alignment only in a typedef.
    typedef std::uint32_t Words __attribute__((vector_size(kLanes), aligned(1)));
    *reinterpret_cast<Words*>(target) = reinterpret_cast<Words>(bytes);
  } else {
    store_leading(target, bytes, count);
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
