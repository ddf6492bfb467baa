// Transposition in registers, for one instruction set.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// Transposes a square of vectors by exchanging off-diagonal blocks of each size in turn.
template <int kSize, typename Vector, int... kLane>
INGOT_INLINE void transpose(Vector* square, std::integer_sequence<int, kLane...> lanes) {
  constexpr int kCount = sizeof...(kLane);
#pragma GCC unroll 16
  for (int row = 0; row < kCount; ++row) {
    if ((row & kSize) != 0) continue;
    const Vector upper = square[row];
    const Vector lower = square[row | kSize];
    square[row] = __builtin_shufflevector(
        upper, lower, ((kLane & kSize) != 0 ? kCount + kLane - kSize : kLane)...);
    square[row | kSize] = __builtin_shufflevector(
        upper, lower, ((kLane & kSize) != 0 ? kCount + kLane : kLane + kSize)...);
  }
  if constexpr (kSize > 1) transpose<kSize / 2>(square, lanes);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
