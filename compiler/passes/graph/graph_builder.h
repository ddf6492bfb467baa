// Appends ATen nodes to a graph.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

std::vector<Expr> integers(const Shape& values);

/// A result that is not given a name takes that of the first operand.
struct GraphBuilder {
  GraphStore& store;
  std::vector<Node*>& nodes;
  Origin origin;

  /// Appends a node that defines `result`. Arguments with a default may be left out.
  Value* define(Value* result, const std::string& op, std::vector<NamedArgument> arguments);
  Value* call(const std::string& op, std::string name, TensorType type,
              std::vector<NamedArgument> arguments);
  /// An operator of `self` and `other` whose result has the type of `self`.
  Value* elementwise(const std::string& op, Value* self, Argument other);
  Value* full(std::string name, const TensorType& type, Expr value);
  Value* slice(Value* source, std::int64_t dim, Sym start, Sym size);

  // These add nothing where nothing would change.
  Value* cast(Value* source, DType dtype);
  Value* reshape(Value* source, const Shape& shape);
  Value* expand(Value* source, const Shape& shape);
  Value* permute(Value* source, const std::vector<std::int64_t>& order);
};

}  // namespace ingot::compiler
