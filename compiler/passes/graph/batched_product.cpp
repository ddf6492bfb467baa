#include "compiler/passes/graph/batched_product.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

Matrices as_given(Value* value) {
  Matrices matrices{value, std::vector<std::int64_t>(value->type.shape.size())};
  std::iota(matrices.order.begin(), matrices.order.end(), 0);
  return matrices;
}

/// A term of an equation with a character for each dimension. Those of an ellipsis count down to 1.
std::string subscripts_of(std::string term, const Value& value) {
  const std::size_t ellipsis = term.find("...");
  if (ellipsis == std::string::npos) return term;
  term.erase(ellipsis, 3);
  for (char label = 1; term.size() < value.type.shape.size(); ++label)
    term.insert(ellipsis, 1, label);
  return term;
}

/// Empty unless `wanted` is a permutation of the value's subscripts.
std::optional<Matrices> arranged(Value* value, const std::string& subscripts,
                                 const std::string& wanted) {
  Matrices matrices{value, {}};
  for (const char label : wanted)
    matrices.order.push_back(static_cast<std::int64_t>(subscripts.find(label)));
  if (!std::ranges::is_permutation(matrices.order, as_given(value).order)) return std::nullopt;
  return matrices;
}

std::optional<BatchedProduct> match_einsum(const Node& node) {
  std::string equation = std::get<std::string>(*node.find("equation"));
  std::erase(equation, ' ');
  const std::vector<Value*> operands = tensors_argument(node, "tensors");
  const std::size_t comma = equation.find(','), arrow = equation.find("->");
  if (operands.size() != 2 || arrow == std::string::npos || comma > arrow) return std::nullopt;
  const std::string a = subscripts_of(equation.substr(0, comma), *operands[0]),
                    b = subscripts_of(equation.substr(comma + 1, arrow - comma - 1), *operands[1]),
                    c = subscripts_of(equation.substr(arrow + 2), *node.results[0]);
  const auto has = [](const std::string& term, char label) {
    return term.find(label) != std::string::npos;
  };
  std::string batch, row, column, inner;
  for (const char label : c) (!has(a, label) ? column : has(b, label) ? batch : row) += label;
  std::ranges::copy_if(a, std::back_inserter(inner), [&](char label) { return !has(c, label); });
  if (row.size() != 1 || column.size() != 1 || inner.size() != 1) return std::nullopt;
  const auto left = arranged(operands[0], a, batch + row + inner),
             right = arranged(operands[1], b, batch + inner + column),
             result = arranged(node.results[0], c, batch + row + column);
  if (!left || !right || !result) return std::nullopt;
  // Unlike a matrix product, einsum broadcasts the dimension that it sums.
  if ((left->shape().back() == 1) != (right->shape()[batch.size()] == 1)) return std::nullopt;
  return BatchedProduct{*left, *right, *result};
}

}  // namespace

Shape Matrices::shape() const {
  Shape sizes;
  for (const std::int64_t dim : order) sizes.push_back(value->type.shape[dim]);
  return sizes;
}

std::optional<BatchedProduct> match_product(const Node& node) {
  if (is_aten(node, {"einsum"})) return match_einsum(node);
  if (!is_aten(node, {"baddbmm", "bmm", "linalg_matmul", "matmul", "mm"})) return std::nullopt;
  const std::vector<Value*> operands = operands_of(node);
  Value* left = operands[operands.size() - 2];
  Value* right = operands.back();
  for (const Value* matrices : {left, right, node.results.at(0)}) {
    if (matrices->type.shape.size() < 2) return std::nullopt;
  }
  return BatchedProduct{as_given(left), as_given(right), as_given(node.results[0])};
}

BatchedProduct transposed(BatchedProduct product) {
  std::swap(product.left, product.right);
  for (Matrices* matrices : {&product.left, &product.right, &product.result})
    std::iter_swap(matrices->order.end() - 1, matrices->order.end() - 2);
  return product;
}

}  // namespace ingot::compiler
