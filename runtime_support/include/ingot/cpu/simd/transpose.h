// Transposition in registers, for any lane count. Part of target_begin.h.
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

/// Of `rows` rows from `source`, makes a vector of each of the first `columns` columns.
[[gnu::noinline, maybe_unused]] static void load_columns(Vec (&square)[kLanes], const float* source,
                                                         Index stride, Index rows, Index columns) {
  Vec values[kLanes];
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row)
    values[row] = load(source + min(row, rows - 1) * stride, columns);
  transpose<kLanes / 2>(values, LaneSequence{});
#pragma GCC unroll 16
  for (int column = 0; column < kLanes; ++column) square[column] = values[column];
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
