#include "compiler/ops/rules/spatial.h"

#include <fmt/format.h>

namespace ingot::compiler {

int spatial_rank(const Operator& op) { return op.name()[op.name().find_first_of("123")] - '0'; }

Shape spatial_sizes(const Operator& op, std::string_view argument, int rank) {
  Shape sizes = op.sizes(argument);
  if (sizes.size() == 1) sizes.assign(rank, Sym(sizes[0]));
  if (std::ssize(sizes) != rank) decline(fmt::format("'{}' must have {} values", argument, rank));
  return sizes;
}

void add_spatial_rules(Rules& rules) {
  add_pooling_rules(rules);
  add_padding_rules(rules);
}

}  // namespace ingot::compiler
