// The two products of attention for one query, on keys and values in place. Included inside each
// target region, so it has no guard.

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace attention_detail {

/// Evenly spaced rows of adjacent floats.
template <typename Float>
struct Rows {
  Float* values;
  Index stride;

  Float* operator[](Index row) const { return values + row * stride; }
};

/// The products of a query with up to kLanes keys. Spare lanes repeat the last key.
INGOT_INLINE Vec dot_keys(const float* query, Rows<const float> keys, Index count, Index size) {
  Vec sums[kLanes] = {};
  for (Index j = 0; j < size; j += kLanes) {
    const Vec features = load(query + j, size - j);
    const float* key = keys.values + j;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      sums[i] = fma(features, load(key, size - j), sums[i]);
      key += i + 1 < count ? keys.stride : 0;
    }
  }
  return fold_each<LaneFold::kSum>(sums);
}

/// Adds kVectors of each of `count` values, by their weights. The last vector has `rest` features.
template <int kVectors>
INGOT_INLINE void add_features(const float* weights, Rows<const float> values, Index count,
                               Index rest, float* weighted) {
  Vec sums[kVectors] = {};
  for (Index key = 0; key < count; ++key) {
    const Vec weight = broadcast(weights[key]);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      sums[j] =
          fma(weight, load(values[key] + j * kLanes, j + 1 < kVectors ? kLanes : rest), sums[j]);
  }
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j)
    store(weighted + j * kLanes, load(weighted + j * kLanes) + sums[j]);
}

INGOT_INLINE void add_values(const float* weights, Rows<const float> values, Index count,
                             Index size, float* weighted) {
  Index j = 0;
  for (; j + 4 * kLanes <= size; j += 4 * kLanes)
    add_features<4>(weights, {values.values + j, values.stride}, count, kLanes, weighted + j);
  for (; j < size; j += kLanes)
    add_features<1>(weights, {values.values + j, values.stride}, count, size - j, weighted + j);
}

}  // namespace attention_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
