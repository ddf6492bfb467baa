// The overlap of rotated boxes. Part of special.h.
#ifndef INGOT_MATH_ROTATED_BOXES_H
#define INGOT_MATH_ROTATED_BOXES_H

#include <ingot/host_device.h>
#include <ingot/math.h>

#include <cmath>

namespace ingot::INGOT_ABI::math::special {

/// A convex polygon.
struct Outline {
  /// Keeps the part where x is at most `limit`, and then turns it by a right angle.
  INGOT_HOST_DEVICE Outline clipped(double limit) const {
    Outline rest;
    for (int k = 0; k < corners; ++k) {
      const int next = (k + 1) % corners;
      if (x[k] <= limit) rest.add(y[k], -x[k]);
      if ((x[k] <= limit) != (x[next] <= limit))
        rest.add(y[k] + (y[next] - y[k]) * (limit - x[k]) / (x[next] - x[k]), -limit);
    }
    return rest;
  }

  INGOT_HOST_DEVICE void add(double at_x, double at_y) {
    if (corners == kMostCorners) return;
    x[corners] = at_x;
    y[corners++] = at_y;
  }

  INGOT_HOST_DEVICE double area() const {
    double twice = 0;
    for (int k = 0; k < corners; ++k)
      twice += x[k] * y[(k + 1) % corners] - y[k] * x[(k + 1) % corners];
    return std::fabs(twice) / 2;
  }

  /// Eight, and room for those that rounding adds where edges coincide.
  static constexpr int kMostCorners = 16;
  double x[kMostCorners] = {}, y[kMostCorners] = {};
  int corners = 0;
};

/// Intersection over union. An angle is in degrees, counter-clockwise in an image.
INGOT_HOST_DEVICE inline double rotated_overlap(double x, double y, double width, double height,
                                                double angle, double other_x, double other_y,
                                                double other_width, double other_height,
                                                double other_angle) {
  constexpr double kDegree = 0.017453292519943295, kLeastArea = 1e-14;
  const double area = width * height, other_area = other_width * other_height;
  const double dx = x - other_x, dy = y - other_y,
               reach = (width + height + other_width + other_height) / 2;
  if (area < kLeastArea || other_area < kLeastArea || dx * dx + dy * dy > reach * reach) return 0;
  // The first box, as seen along the sides of the other.
  const double c = std::cos(other_angle * kDegree), s = std::sin(other_angle * kDegree);
  const double turn_c = std::cos((angle - other_angle) * kDegree),
               turn_s = std::sin((angle - other_angle) * kDegree);
  Outline outline;
  for (int k = 0; k < 4; ++k) {
    const double across = (k < 2 ? width : -width) / 2, down = (k % 3 == 0 ? height : -height) / 2;
    outline.add(dx * c - dy * s + across * turn_c + down * turn_s,
                dx * s + dy * c - across * turn_s + down * turn_c);
  }
  for (int side = 0; side < 4; ++side)
    outline = outline.clipped(std::fabs(side % 2 == 0 ? other_width : other_height) / 2);
  return outline.area() / (area + other_area - outline.area());
}

}  // namespace ingot::INGOT_ABI::math::special

#endif
