// The keys or values of one head, whatever their type. Included inside each target region, after
// cpu/attention_products.h, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace attention_detail {

template <CacheType kType>
INGOT_INLINE Vec load_narrow(const std::byte* source) {
  if constexpr (kType == CacheType::kFloat16) return load_float16(source);
  if constexpr (kType == CacheType::kBFloat16) return load_bfloat16(source);
  return load_bytes(reinterpret_cast<const std::int8_t*>(source));
}

struct HeadRows {
  const std::byte* values;
  Index size, element_bytes, stride;
  CacheType type;  ///< If they are narrow.
  Rows<const float> scales;

  const std::byte* address(Index row) const { return values + row * stride * element_bytes; }

  /// The rows of one head lie too far apart for the hardware to see them coming.
  INGOT_INLINE void prefetch(Index begin, Index end) const {
    for (Index row = begin; row < end; ++row) {
      for (Index j = 0; j < size * element_bytes; j += 64) prefetch_line(address(row) + j);
    }
  }

  /// Where they lie, or else widened into `room`, with each row padded to whole panels.
  INGOT_INLINE Rows<const float> floats(Index first, Index count, float* room) const {
    if (element_bytes == 4) return {reinterpret_cast<const float*>(address(first)), stride};
    const Rows<float> widened{room, round_up(size, kPanelWidth)};
    if (type == CacheType::kFloat16) widen<CacheType::kFloat16>(first, count, widened);
    if (type == CacheType::kBFloat16) widen<CacheType::kBFloat16>(first, count, widened);
    if (type == CacheType::kInt8) widen<CacheType::kInt8>(first, count, widened);
    return {room, widened.stride};
  }

  template <CacheType kType>
  void widen(Index first, Index count, Rows<float> widened) const {
    constexpr Index kBytes = kType == CacheType::kInt8 ? 1 : 2;
    const Index whole = size & -kLanes, rest = size - whole;
    for (Index i = 0; i < count; ++i) {
      const std::byte* source = address(first + i);
      const float scale = kType == CacheType::kInt8 ? *scales[first + i] : 1;
#pragma GCC unroll 4
      for (Index j = 0; j < whole; j += kLanes)
        store(widened[i] + j, load_narrow<kType>(source + j * kBytes) * scale);
      if (rest == 0) continue;
      std::byte last[kLanes * kBytes] = {};
      __builtin_memcpy(last, source + whole * kBytes, rest * kBytes);
      store(widened[i] + whole, load_narrow<kType>(last) * scale);
    }
  }
};

/// `head` is a key head, counted over the whole batch.
inline HeadRows head_rows(const Attention& attention, Index head, bool of_keys) {
  const Attention& a = attention;
  const auto start = [&](const HeadStrides& strides) {
    return head / a.key_heads * strides.batch + head % a.key_heads * strides.head;
  };
  const HeadStrides& strides = of_keys ? a.key_strides : a.value_strides;
  const void* values = of_keys ? a.narrow_key : a.narrow_value;
  const Index bytes = values == nullptr ? 4 : a.narrow_type == CacheType::kInt8 ? 1 : 2;
  if (values == nullptr) values = of_keys ? a.key : a.value;
  const float* scales = of_keys ? a.key_scales : a.value_scales;
  return {static_cast<const std::byte*>(values) + start(strides) * bytes,
          of_keys ? a.head_size : a.value_size,
          bytes,
          strides.row,
          a.narrow_type,
          {bytes == 1 ? scales + start(a.scale_strides) : nullptr, a.scale_strides.row}};
}

}  // namespace attention_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
