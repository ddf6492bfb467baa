// Runs the rules over one method's graph, and decides which values are kept in memory.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/model.h"
#include "compiler/ops/builder.h"

namespace ingot::compiler {

struct Unsupported {
  const Node* node;
  std::string reason;  ///< Empty if the operator has no rule at all.
};

class GraphLowering {
 public:
  GraphLowering(const Method& method, Builder& builder);

  void define(const Value& value, Tensor tensor);
  Tensor tensor_of(const Value& value);
  /// Makes the steps that follow count as part of whatever computes `value`.
  void attribute_to(const Value& value);
  bool is_used(const Value& value) const { return uses_.contains(&value); }

  void lower_nodes(const Graph& graph);
  std::vector<Tensor> lower_region(const Graph& region, const std::vector<Tensor>& inputs);

  /// Stores every live value that is smaller than `value` and is computed from its buffer.
  void detach_readers(const Value& value);

  const std::vector<Unsupported>& unsupported() const { return unsupported_; }

 private:
  struct Binding {
    Tensor tensor;
    /// The operators that are in `tensor` and not yet in any step.
    Provenance pending;
    int sequence = 0;
  };

  struct Uses {
    int total = 0, remaining = 0;
    /// Whether a region or the end of the method needs it, so that it stays live.
    bool is_pinned = false;
  };

  void count_uses(const Graph& graph, std::unordered_map<const Value*, const Graph*>& homes);
  void lower_node(const Node& node);
  void apply_rule(const Node& node);
  Tensor conform(const Value& value, const Tensor& tensor);
  void bind_scalar(const Value& value, const Tensor& tensor);
  void count_dispatch(const Node& node, Dispatch::Kind kind);
  void define_placeholders(const Node& node);

  Builder& builder_;
  std::unordered_map<const Value*, Binding> bindings_;
  std::unordered_map<const Value*, Uses> uses_;
  std::vector<Unsupported> unsupported_;
  int definitions_ = 0;
};

}  // namespace ingot::compiler
