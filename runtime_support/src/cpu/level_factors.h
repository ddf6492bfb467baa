// Reads the scales and offsets of an archive's own codes, in whichever types it has them. Included
// inside each target region, after cpu/narrow_product.h, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace levels_detail {

/// A weight is scale * code + offset.
struct PanelFactors {
  float scales[kPanelWidth], offsets[kPanelWidth];
};

/// Goes through the stretches of a strip, for some panels from `panel` on.
class FactorReader {
 public:
  INGOT_INLINE FactorReader(const NarrowStrip& strip, Index panel, Index stretch)
      : f_(*strip.factors),
        stretch_(stretch),
        panel_stride_(ceil_div(strip.k, f_.group_size) * kPanelWidth),
        place_((strip.first_panel + panel) * panel_stride_ +
               strip.depth / f_.group_size * kPanelWidth),
        rest_(f_.group_size - strip.depth % f_.group_size) {}

  template <int kPanels>
  INGOT_INLINE void next(PanelFactors* into) {
    constexpr int kVectors = kPanels * kVectorsPerPanel;
    Vec scales[kVectors], zeros[kVectors], offsets[kVectors];
    read(scales, f_.scales, f_.half_scales, 1);
    read(zeros, f_.zero_points, f_.byte_zero_points, 0);
    read(offsets, f_.offsets, f_.half_offsets, 0);
    const Vec least = broadcast(static_cast<float>(f_.least_level));
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      PanelFactors& own = into[j / kVectorsPerPanel];
      const Index lane = j % kVectorsPerPanel * kLanes;
      store(own.scales + lane, scales[j]);
      store(own.offsets + lane, fma(scales[j], least - zeros[j], offsets[j]));
    }
    rest_ -= stretch_;
    if (rest_ > 0) return;
    place_ += kPanelWidth;
    rest_ = f_.group_size;
  }

 private:
  static INGOT_INLINE Vec widen(const float* source) { return load(source); }
  static INGOT_INLINE Vec widen(const BFloat16* source) { return load_bfloat16(source); }
  static INGOT_INLINE Vec widen(const std::int8_t* source) { return load_bytes(source); }

  /// Also fetches those of the next strip.
  template <int kVectors, typename Factor>
  INGOT_INLINE void read(Vec (&into)[kVectors], const Factor* values) const {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      const Factor* panel = values + place_ + j / kVectorsPerPanel * panel_stride_;
      into[j] = widen(panel + j % kVectorsPerPanel * kLanes);
      if (j % kVectorsPerPanel != 0) continue;
      prefetch_line(reinterpret_cast<std::uintptr_t>(panel) +
                    kStripPanels * panel_stride_ * sizeof(Factor));
    }
  }

  template <int kVectors, typename Narrow>
  INGOT_INLINE void read(Vec (&into)[kVectors], const float* floats, const Narrow* narrow,
                         float otherwise) const {
    if (floats != nullptr) return read(into, floats);
    if (narrow != nullptr) return read(into, narrow);
#pragma GCC unroll 16
    for (Vec& value : into) value = broadcast(otherwise);
  }

  const LevelFactors& f_;
  Index stretch_, panel_stride_;
  Index place_;
  Index rest_;  ///< The depths that are left of the present group.
};

}  // namespace levels_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
