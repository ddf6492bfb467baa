#include "compiler/operators/rules/spatial.h"

#include <fmt/format.h>

namespace ingot::compiler {
namespace {

constexpr double kSharpness = -0.75;

}  // namespace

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
  return {{-1, far_cubic(fraction + 1.0, kSharpness)},
          {0, near_cubic(fraction, kSharpness)},
          {1, near_cubic(1.0 - fraction, kSharpness)},
          {2, far_cubic(2.0 - fraction, kSharpness)}};
}

std::vector<Tap> slopes_around(Expr fraction, bool is_cubic) {
  const Expr one = constant(fraction.dtype(), 1);
  if (!is_cubic) return {{0, -one}, {1, one}};
  const auto near = [](Expr x) { return (3 * (kSharpness + 2) * x - 2 * (kSharpness + 3)) * x; };
  const auto far = [](Expr x) { return ((3.0 * x - 10.0) * x + 8.0) * kSharpness; };
  return {{-1, far(fraction + 1.0)},
          {0, near(fraction)},
          {1, -near(1.0 - fraction)},
          {2, -far(2.0 - fraction)}};
}

Expr blend(const Tensor& input, const Indices& index,
           const std::vector<std::vector<Sample>>& axes) {
  const int dim = static_cast<int>(index.size());
  if (dim == input.rank()) return input.at(index);
  Expr sum;
  for (const auto& [position, weight] : axes[dim - 2]) {
    const Sym safe = as_index(maximum(position, integer(0)), input.size(dim));
    const Expr value = blend(input, inserted(index, dim, safe), axes);
    const Expr term =
        weight * select(less(position, integer(0)), constant(value.dtype(), 0), value);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace ingot::compiler
