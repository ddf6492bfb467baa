// What lowers one operator.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "compiler/lowering/operator.h"

namespace ingot::compiler {

/// One tensor for each result of a node, with lists flattened. A Python scalar is a tensor of rank
/// 0. Each is converted to the recorded type, and is required to have the recorded shape.
struct Results {
  Results() = default;
  Results(Tensor only) : tensors{std::move(only)} {}  // NOLINT(google-explicit-constructor)
  Results(std::vector<Tensor> all)
      : tensors(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<Tensor> all) : tensors(all) {}

  std::vector<Tensor> tensors;
};

/// Right for all arguments, or else it declines.
using Rule = std::function<Results(Operator&)>;

}  // namespace ingot::compiler
