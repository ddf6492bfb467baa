// What a node asks of a kernel.
#pragma once

#include <optional>
#include <vector>

#include "compiler/aten/schema.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

struct OperatorUse {
  struct Result {
    int position;  ///< Among the node's.
    TensorType type;
    bool depends_on_data;
  };

  Graph* graph;
  Node* node;
  const Schema* schema;  ///< Null if libtorch does not know the operator.
  std::vector<NamedArgument> arguments;
  std::vector<Result> results;  ///< Without those that are None.
  /// Whether `results` ends with the new values of the written operands, in argument order.
  bool is_functional = false;

  /// Empty if only the kernel's declaration can tell.
  std::optional<bool> is_written(const NamedArgument& argument) const;
  /// Whether a kernel needs no parameter for it: it has no bearing on values, or is the default.
  bool can_ignore(const NamedArgument& argument) const;
  /// Null if there is no schema, or it has no such parameter.
  const Parameter* parameter(const std::string& name) const;
};

/// In order, and without control flow. Those that have a schema are right only once mutation is
/// removed.
std::vector<OperatorUse> find_operator_uses(Model& model);

/// The items of a list, in which a null tensor is None. Empty if `value` is no list.
std::optional<std::vector<Argument>> items_of(const Argument& value);
/// Whether it stands for something that the Graph IR cannot hold, such as a list of strings.
bool is_placeholder(const Argument& value);
/// Equality, but for the types of numbers and their digits beyond float32.
bool is_same_constant(const Argument& a, const Argument& b);

}  // namespace ingot::compiler
