// Value numbering over a hash set of nodes.
#include "compiler/passes/graph/computations.h"

#include <algorithm>

#include "compiler/operators/node_queries.h"

namespace ingot::compiler {

std::size_t Computations::Hash::operator()(const Node* node) const {
  std::size_t hash = std::hash<std::string>()(node->op);
  const auto mix = [&hash](const void* part) {
    hash = hash * 1000003 + std::hash<const void*>()(part);
  };
  for (const Value* operand : operands_of(*node)) mix(operand);
  for (const Expr scalar : scalars_of(*node)) mix(scalar.node());
  return hash;
}

bool Computations::Equal::operator()(const Node* a, const Node* b) const {
  // Results differ where each node introduces a symbol of its own, or converts to another dtype.
  const auto is_alike = [](const Value* x, const Value* y) {
    if (x == nullptr || y == nullptr) return x == y;
    return x->type == y->type && x->scalar == y->scalar;
  };
  return a->op == b->op && a->arguments == b->arguments &&
         std::ranges::equal(a->results, b->results, is_alike);
}

bool Computations::add_or_merge(const Node& node) {
  if (!is_deterministic(node) && !is_aten(node, {"_assert_scalar"})) return false;
  const auto [earlier, is_first] = available_.insert(&node);
  if (is_first) return false;
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    if (node.results[i] != nullptr) set_replacement(node.results[i], (*earlier)->results[i]);
  }
  return true;
}

void Computations::replace(Value*& value) const {
  if (const auto found = replacements_.find(value); found != replacements_.end()) {
    value = found->second;
  }
}

void Computations::replace_operands(Node& node) const {
  for_each_operand(node, [this](Value*& operand) { replace(operand); });
}

}  // namespace ingot::compiler
