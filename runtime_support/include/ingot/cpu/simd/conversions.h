// Wide integers and complex numbers in memory, as vectors. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

INGOT_INLINE Vec to_floats(Mask integers) { return __builtin_convertvector(integers, Vec); }

/// The sum wraps around.
INGOT_INLINE Mask add_integers(Mask a, Mask b) {
  return reinterpret_cast<Mask>(reinterpret_cast<Bits>(a) + reinterpret_cast<Bits>(b));
}

INGOT_INLINE Mask load_integers(const std::int32_t* source, Index count = kLanes) {
  Mask result{};
  if (__builtin_expect(count >= kLanes, 1)) {
    __builtin_memcpy(&result, source, sizeof result);
  } else {
    for (Index lane = 0; lane < count; ++lane) result[lane] = source[lane];
  }
  return result;
}

INGOT_INLINE void store_integers(std::int32_t* target, Mask value, Index count = kLanes) {
  if (__builtin_expect(count >= kLanes, 1)) {
    __builtin_memcpy(target, &value, sizeof value);
  } else {
    for (Index lane = 0; lane < count; ++lane) target[lane] = value[lane];
  }
}

/// Converts as to_integer does.
INGOT_INLINE void store_integers(std::int64_t* target, Vec value, Index count = kLanes) {
  using Wide = std::int64_t __attribute__((vector_size(kLanes * 8)));
  if (__builtin_expect(count >= kLanes && lane_bits(~(abs(value) < 0x1p31F)) == 0, 1)) {
    const Wide integers = __builtin_convertvector(to_integers(value), Wide);
    __builtin_memcpy(target, &integers, sizeof integers);
    return;
  }
  for (Index lane = 0; lane < min(count, kLanes); ++lane) {
    const bool fits = value[lane] >= -0x1p63F && value[lane] < 0x1p63F;
    target[lane] = fits ? static_cast<std::int64_t>(value[lane]) : INT64_MIN;
  }
}

template <int kPart, int... kLane>
INGOT_INLINE Vec load_part(const float* parts, Index stride, Index count,
                           std::integer_sequence<int, kLane...> /*lanes*/) {
  if (stride != 1) return load_strided(parts + kPart, 2 * stride, count);
  const Vec upper = 2 * count > kLanes ? load(parts + kLanes, 2 * count - kLanes) : Vec{};
  return __builtin_shufflevector(load(parts, 2 * count), upper, (2 * kLane + kPart)...);
}

template <typename Complex>
INGOT_INLINE Vec load_real(const Complex* source, Index stride, Index count = kLanes) {
  return load_part<0>(&source->real, stride, count, LaneSequence{});
}

template <typename Complex>
INGOT_INLINE Vec load_imag(const Complex* source, Index stride, Index count = kLanes) {
  return load_part<1>(&source->real, stride, count, LaneSequence{});
}

/// Lanes from kFirst on of the two, in turn.
template <int kFirst, int... kLane>
INGOT_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

template <typename Complex>
INGOT_INLINE void store_complex(Complex* target, Vec real, Vec imag, Index count = kLanes) {
  float* parts = &target->real;
  store(parts, interleave<0>(real, imag, LaneSequence{}), 2 * count);
  if (2 * count > kLanes)
    store(parts + kLanes, interleave<kLanes / 2>(real, imag, LaneSequence{}), 2 * count - kLanes);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
