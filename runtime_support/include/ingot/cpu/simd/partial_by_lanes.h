// Loads and stores of some lanes, for a set that cannot mask them. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// These two take 1 <= count < kLanes.
INGOT_INLINE Vec load_partial(const float* source, Index count) {
  Vec result{};
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane == 0 || lane < count) result[lane] = source[lane];
  }
  return result;
}

INGOT_INLINE void store_partial(float* target, Vec value, Index count) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane == 0 || lane < count) target[lane] = value[lane];
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
