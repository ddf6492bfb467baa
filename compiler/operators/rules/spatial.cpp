#include "compiler/operators/rules/spatial.h"

#include <fmt/format.h>

namespace ingot::compiler {

int spatial_rank(const Operator& op) { return op.name()[op.name().find_first_of("123")] - '0'; }

Shape spatial_sizes(const Operator& op, std::string_view argument, int rank) {
  Shape sizes = op.sizes(argument);
  if (sizes.size() == 1) sizes.assign(rank, Sym(sizes[0]));
  if (std::ssize(sizes) != rank) decline(fmt::format("'{}' must have {} values", argument, rank));
  return sizes;
}

Expr near_cubic(Expr distance, double sharpness) {
  return ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1.0;
}

Expr far_cubic(Expr distance, double sharpness) {
  return (((distance - 5.0) * distance + 8.0) * distance - 4.0) * sharpness;
}

std::vector<Tap> taps_around(Expr fraction, bool is_cubic) {
  if (!is_cubic) return {{0, 1.0 - fraction}, {1, fraction}};
  constexpr double kSharpness = -0.75;
  return {{-1, far_cubic(fraction + 1.0, kSharpness)},
          {0, near_cubic(fraction, kSharpness)},
          {1, near_cubic(1.0 - fraction, kSharpness)},
          {2, far_cubic(2.0 - fraction, kSharpness)}};
}

}  // namespace ingot::compiler
