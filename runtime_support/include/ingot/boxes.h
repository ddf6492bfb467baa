// Non-maximum suppression of boxes.
#ifndef INGOT_BOXES_H
#define INGOT_BOXES_H

#include <ingot/arithmetic.h>
#include <ingot/cpu/context.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// The area that two boxes (x1, y1, x2, y2) share, over the area that they cover.
template <typename T>
INGOT_HOST_DEVICE T intersection_over_union(const T* a, const T* b) {
  const auto overlap = [=](int axis) {
    const T start = a[axis] < b[axis] ? b[axis] : a[axis];
    const T end = b[axis + 2] < a[axis + 2] ? b[axis + 2] : a[axis + 2];
    return end > start ? end - start : T{0};
  };
  const auto area = [](const T* box) { return times(box[2] - box[0], box[3] - box[1]); };
  const T shared = times(overlap(0), overlap(1));
  return shared / (area(a) + area(b) - shared);
}

/// Goes through the boxes in `order`, and keeps each that overlaps no kept one by more than
/// `threshold`. Writes the numbers of those to `kept`, and how many they are to `kept_count`.
template <typename T>
void suppress_overlaps(Context& /*context*/, const T* boxes, const std::int64_t* order, Index count,
                       double threshold, std::int64_t* kept, std::int64_t* kept_count) {
  Index total = 0;
  for (Index rank = 0; rank < count; ++rank) {
    const T* box = boxes + 4 * order[rank];
    bool is_covered = false;
    for (Index other = 0; other < total && !is_covered; ++other) {
      is_covered =
          static_cast<double>(intersection_over_union(boxes + 4 * kept[other], box)) > threshold;
    }
    if (!is_covered) kept[total++] = order[rank];
  }
  *kept_count = total;
}

}  // namespace ingot::INGOT_ABI

#endif
