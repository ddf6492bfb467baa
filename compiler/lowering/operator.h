// What a lowering rule sees of a node: its arguments by their schema names, and a builder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/lowering/builder.h"

namespace ingot::compiler {

class GraphLowering;

/// Thrown by a rule that is not right for the arguments in hand. `reason` ends up in the user's
/// list of unsupported operators.
struct Declined {
  std::string reason;
};

[[noreturn]] inline void decline(std::string reason) { throw Declined{std::move(reason)}; }

/// Every accessor declines if the argument is missing or is not of the kind asked for.
class Operator {
 public:
  Operator(GraphLowering& graph, const Node& node, Builder& builder)
      : node(node), build(builder), graph_(graph) {}

  const Node& node;
  Builder& build;

  /// "add" and "Tensor", for "aten.add.Tensor".
  std::string_view name() const;
  std::string_view overload() const;
  /// Whether the argument exists and is not None.
  bool has(std::string_view argument) const;
  /// Whether it is a tensor, rather than a Python scalar or anything else.
  bool is_tensor(std::string_view argument) const;

  /// A Python scalar becomes Tensor::scalar.
  Tensor tensor(std::string_view argument) const;
  /// The first argument, whatever its name.
  Tensor self() const;
  /// Absent if the argument is missing or None.
  Tensor optional_tensor(std::string_view argument) const;
  /// An entry that is None is absent.
  std::vector<Tensor> tensors(std::string_view argument) const;
  /// A copy of a tensor argument for the rule to write into. Call it before taking any other tensor
  /// argument: it computes whatever else still reads the original, so that the copy can be elided.
  Strided updatable(std::string_view argument);

  /// A bool, int64, float64 or complex128 that may depend on symbols.
  Expr scalar(std::string_view argument) const;
  std::vector<Expr> scalars(std::string_view argument) const;
  Sym size(std::string_view argument) const;
  Shape sizes(std::string_view argument) const;

  // These need the value to be known now.
  std::int64_t integer(std::string_view argument) const;
  std::vector<std::int64_t> integers(std::string_view argument) const;
  double real(std::string_view argument) const;
  /// False if the argument is missing or None.
  bool flag(std::string_view argument) const;
  const std::string& text(std::string_view argument) const;
  std::optional<DType> optional_dtype(std::string_view argument) const;
  /// Counted from the start. As in PyTorch, rank 0 accepts dimensions 0 and -1, giving 0.
  int dim(std::string_view argument, int rank) const;
  /// A single integer counts as a list of one.
  Dims dims(std::string_view argument, int rank) const;

  /// The type and shape that the archive records for a result. A size that depends on data has no
  /// value yet: compute it with Builder::bind_size, and return a tensor of that size.
  DType dtype(int result = 0) const { return type_of(result).dtype; }
  const Shape& shape(int result = 0) const { return type_of(result).shape; }
  /// Whether anything reads a result. If not, the rule may return an absent tensor for it.
  bool is_used(int result) const;

  /// Emits the nodes of a region, and returns its outputs.
  std::vector<Tensor> lower_region(std::string_view argument, const std::vector<Tensor>& inputs);

 private:
  const TensorType& type_of(int result) const;

  GraphLowering& graph_;
};

/// `dim` counted from the start. Declines if it is out of range.
int wrap_dim(std::int64_t dim, int rank);

}  // namespace ingot::compiler
