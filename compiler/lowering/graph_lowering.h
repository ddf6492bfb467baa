// Runs the rules over one method's graph, and decides which values are kept in memory.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/model.h"
#include "compiler/lowering/builder.h"
#include "compiler/lowering/lower.h"
#include "compiler/lowering/rule.h"

namespace ingot::compiler {

struct Unsupported {
  const Node* node;
  std::string reason;  ///< Empty if the operator has no rule at all.
};

class GraphLowering {
 public:
  GraphLowering(const Method& method, Builder& builder, const LoweringOptions& options);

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
  /// Null unless the node is bound to a user's kernel.
  const KernelBinding* kernel_of(const Node& node) const;
  /// These two give the reason, if they decline. They have then emitted nothing.
  std::optional<std::string> dispatch(const Node& node);
  std::optional<std::string> try_rule(const Node& node, const Rule& rule);
  void apply_rule(const Node& node, const Rule& rule);
  Dispatch::Kind kind_of(const Node& node, const std::vector<Tensor>& results,
                         std::size_t first_step);
  Tensor conform(const Value& value, const Tensor& tensor);
  void bind_scalar(const Value& value, const Tensor& tensor);
  void count_dispatch(const Node& node, Dispatch::Kind kind);
  void define_placeholders(const Node& node);

  Builder& builder_;
  LoweringOptions options_;
  std::unordered_map<const Value*, Binding> bindings_;
  std::unordered_map<const Value*, Uses> uses_;
  /// What `detach_readers` has replaced for the current node, in case its rule declines.
  std::vector<std::pair<const Value*, Binding>> detached_;
  std::vector<Unsupported> unsupported_;
  int definitions_ = 0;
};

}  // namespace ingot::compiler
