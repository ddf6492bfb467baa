// Vectors of std::uint8_t or std::int8_t, as the floats that equal them. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// What storing and loading `x` would leave of it.
template <typename Byte>
INGOT_INLINE Vec wrap(Vec x) {
  constexpr int kLowest = static_cast<Byte>(-1) < 0 ? -128 : 0;
  return __builtin_convertvector(((to_integers(x) & 255) ^ -kLowest) + kLowest, Vec);
}

template <typename Byte, int... kLane>
INGOT_INLINE Vec load_bytes(const Byte* source, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_convertvector((Mask{source[kLane]...}), Vec);
}

template <typename Byte>
INGOT_INLINE Vec load_bytes(const Byte* source, Index count = kLanes) {
  if (__builtin_expect(count >= kLanes, 1)) return load_bytes(source, LaneSequence{});
  Vec result{};
  for (Index lane = 0; lane < count; ++lane) result[lane] = source[lane];
  return result;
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
    for (Index lane = 0; lane < count; ++lane) target[lane] = static_cast<Byte>(bytes[lane]);
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
