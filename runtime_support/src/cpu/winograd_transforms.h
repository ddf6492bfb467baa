// Winograd's transforms along one dimension. Included inside each target region, so it has no
// guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

constexpr auto kNear = static_cast<float>(kWinogradNear);
constexpr auto kFar = static_cast<float>(kWinogradFar);

/// With a tile 32 times the size of a window, errors stay near 1e-5 of that window's outputs. In
/// ordinary data the ratio is about 2.
constexpr float kMaxEnergyRatio = 32 * 32;

INGOT_INLINE float energy_of(const float* pixel, Index channels) {
  Vec sum{};
  for (Index channel = 0; channel < channels; channel += kLanes) {
    const Vec x = load(pixel + channel, channels - channel);
    sum = fma(x, x, sum);
  }
  return reduce_sum(sum);
}

INGOT_INLINE Vec add_scaled(Vec x, float scale, Vec y) { return fma(broadcast(scale), y, x); }

/// d = B' d, in the order of the rows of G.
INGOT_INLINE void transform_input(Vec (&d)[4]) {
  const Vec first = d[1];
  d[0] -= d[2];
  d[1] = d[2] + first;
  d[2] -= first;
  d[3] -= first;
}

INGOT_INLINE void transform_input(Vec (&d)[6]) {
  constexpr float kNear2 = kNear * kNear;
  constexpr float kFar2 = kFar * kFar;
  const Vec near_even = add_scaled(d[4], -kFar2, d[2]);
  const Vec near_odd = add_scaled(d[3], -kFar2, d[1]);
  const Vec far_even = add_scaled(d[4], -kNear2, d[2]);
  const Vec far_odd = add_scaled(d[3], -kNear2, d[1]);
  d[0] = add_scaled(near_even, -kNear2, add_scaled(d[2], -kFar2, d[0]));
  d[5] = add_scaled(add_scaled(d[5], -kFar2, d[3]), -kNear2, near_odd);
  d[1] = add_scaled(near_even, kNear, near_odd);
  d[2] = add_scaled(near_even, -kNear, near_odd);
  d[3] = add_scaled(far_even, kFar, far_odd);
  d[4] = add_scaled(far_even, -kFar, far_odd);
}

/// Leaves A' m in all but the last two elements.
INGOT_INLINE void transform_output(Vec (&m)[4]) {
  m[0] += m[1] + m[2];
  m[1] = m[1] - m[2] + m[3];
}

INGOT_INLINE void transform_output(Vec (&m)[6]) {
  const Vec near_even = m[1] + m[2];
  const Vec near_odd = m[1] - m[2];
  const Vec far_even = m[3] + m[4];
  const Vec far_odd = m[3] - m[4];
  m[0] += near_even + far_even;
  m[1] = add_scaled(near_odd * kNear, kFar, far_odd);
  m[2] = add_scaled(near_even * (kNear * kNear), kFar * kFar, far_even);
  m[3] = add_scaled(add_scaled(m[5], kNear * kNear * kNear, near_odd), kFar * kFar * kFar, far_odd);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
