// Runs nodes on libtorch's tensors. Only this folder's source files include it.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <unordered_map>
#include <vector>

#include "compiler/aten/bindings.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

using TensorList = std::vector<at::Tensor>;

/// A view of the stored tensor's own bytes, which must not be written.
at::Tensor view_of(const StoredTensor& tensor);

class Interpreter {
 public:
  /// `is_pure` selects the rules that hold once mutation is removed: see graph.h.
  explicit Interpreter(bool is_pure);

  /// Throws UserError if an operator raises.
  void run(const Node& node);
  /// Runs the graph's nodes, and forgets each result that is not in `kept` after its last use.
  void run(const Graph& graph, const std::vector<Value*>& kept);

  /// Gives `value` its contents, and values to the symbols that its sizes introduce.
  void define(const Value& value, const at::Tensor& contents);

  /// A Python scalar is a tensor of rank 0.
  std::unordered_map<const Value*, at::Tensor> tensors;
  Bindings bindings;
  /// If set, it sees each node first, and returns true if it has defined the results itself.
  std::function<bool(const Node&, Interpreter&)> intercept;

 private:
  TensorList lookup(const Node& node, std::string_view name) const;
  bool holds(const Argument& predicate) const;
  TensorList call(const Graph& region, const TensorList& inputs);
  TensorList compute(const Node& node);
  TensorList run_operator(const Node& node);
  TensorList run_while(const Node& node);
  TensorList run_scan(const Node& node);
  at::Tensor run_attention(const Node& node);
  at::Tensor run_write(const Node& node);

  bool is_pure_;
  /// Set while the views of an `ingot.write` pick positions rather than elements.
  bool is_picking_ = false;
};

}  // namespace ingot::compiler
