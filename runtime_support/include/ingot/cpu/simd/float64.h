// What vector.h has for floats, for doubles. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE::float64 {

constexpr Index kLanes = sizeof(Vec) / sizeof(double);

using Mask = decltype(Vec{} < Vec{});
using Bits = std::uint64_t __attribute__((vector_size(sizeof(Vec))));
typedef Vec UnalignedVec __attribute__((aligned(8)));  // NOLINT(modernize-use-using)

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;

INGOT_INLINE Bits to_bits(Vec x) { return reinterpret_cast<Bits>(x); }
INGOT_INLINE Vec from_bits(Bits bits) { return reinterpret_cast<Vec>(bits); }

/// Subtracting zero changes no number, not even -0.
INGOT_INLINE Vec broadcast(double value) { return value - Vec{}; }
INGOT_INLINE Mask broadcast_mask(bool value) { return Mask{} - static_cast<int>(value); }

template <int... kLane>
INGOT_INLINE Vec iota(std::integer_sequence<int, kLane...> /*lanes*/) {
  return Vec{kLane...};
}

INGOT_INLINE Mask first_lanes(Index count) {
  return iota(std::make_integer_sequence<int, kLanes>{}) < static_cast<double>(count);
}

INGOT_INLINE Vec select(Mask mask, Vec if_true, Vec if_false) { return mask ? if_true : if_false; }

INGOT_INLINE Vec load_strided(const double* source, Index stride, Index count = kLanes) {
  Vec result{};
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) result[lane] = source[lane * stride];
  }
  return result;
}

INGOT_INLINE void store_strided(double* target, Index stride, Vec value, Index count = kLanes) {
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) target[lane * stride] = value[lane];
  }
}

INGOT_INLINE Vec load(const double* source, Index count = kLanes) {
  if (__builtin_expect(count < kLanes, 0)) return load_strided(source, 1, count);
  return *reinterpret_cast<const UnalignedVec*>(source);
}

INGOT_INLINE void store(double* target, Vec value, Index count = kLanes) {
  if (__builtin_expect(count < kLanes, 0)) {
    store_strided(target, 1, value, count);
  } else {
    *reinterpret_cast<UnalignedVec*>(target) = value;
  }
}

INGOT_INLINE Mask is_nan(Vec x) { return x != x; }  // NOLINT(misc-redundant-expression)
INGOT_INLINE Vec abs(Vec x) { return from_bits(to_bits(x) & ~kSignBit); }
INGOT_INLINE Vec clamp_min(Vec x, Vec bound) { return bound > x ? bound : x; }
INGOT_INLINE Vec clamp_max(Vec x, Vec bound) { return bound < x ? bound : x; }
INGOT_INLINE Vec maximum(Vec a, Vec b) { return select(is_nan(b), b, clamp_min(a, b)); }
INGOT_INLINE Vec minimum(Vec a, Vec b) { return select(is_nan(b), b, clamp_max(a, b)); }

INGOT_INLINE double reduce_sum(Vec x) {
  double sum = x[0];
  for (int lane = 1; lane < kLanes; ++lane) sum += x[lane];
  return sum;
}

INGOT_INLINE double reduce_product(Vec x) {
  double product = x[0];
  for (int lane = 1; lane < kLanes; ++lane) product *= x[lane];
  return product;
}

INGOT_INLINE double reduce_maximum(Vec x) {
  Vec greatest = x;
  for (int lane = 1; lane < kLanes; ++lane) greatest = maximum(greatest, broadcast(x[lane]));
  return greatest[0];
}

INGOT_INLINE double reduce_minimum(Vec x) { return -reduce_maximum(-x); }

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE::float64
