// The many spellings of a batch of matrix products, seen as one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// A value, and the order of dimensions that makes it [batch..., rows, columns].
struct Matrices {
  Value* value = nullptr;
  std::vector<std::int64_t> order;

  Shape shape() const;
};

/// result = left right, where the batch dimensions of the operands broadcast to the result's.
struct BatchedProduct {
  Matrices left, right, result;
};

/// Takes matmul, mm, bmm, the product within baddbmm, and an einsum that is no more than that.
std::optional<BatchedProduct> match_product(const Node& node);

/// The same product, as result' = right' left'.
BatchedProduct transposed(BatchedProduct product);

}  // namespace ingot::compiler
