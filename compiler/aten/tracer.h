// Runs libtorch's kernels under a dispatcher fallback that records what they call.
//
// A kernel is given handles: tensors with a layout and a dtype, whose data cannot be touched
// without an exception, and whose sizes may be symbolic. Each recorded call runs on the handles'
// shadows, which are ordinary tensors of arbitrary contents, to learn the layouts of its results.
// Any other tensor that the kernel makes cannot have come from an operand's elements, so it is a
// constant.
#pragma once

#include <unordered_map>

#include "compiler/aten/boxing.h"
#include "compiler/aten/decompose.h"
#include "compiler/aten/symbolic.h"

namespace ingot::compiler {

/// No part of PyTorch uses these keys. The first comes before all those that do, and the second
/// just after autograd's.
constexpr c10::DispatchKey kAboveAutograd = c10::DispatchKey::TESTING_ONLY_GenericMode,
                           kBelowAutograd = c10::DispatchKey::Fake;

/// Empty if the operator has no kernel that only calls others.
std::optional<c10::DispatchKey> composite_key(const c10::OperatorHandle& op);

class Tracer {
 public:
  /// Gives `trace` a new tracer that records at `key`, and once more if that throws.
  static std::optional<Decomposition> run(GraphStore& store, const Node& node, c10::DispatchKey key,
                                          const DeriveLayouts& derive,
                                          const std::function<Decomposition(Tracer&)>& trace);

  at::Tensor handle_of(Value* value);
  Value* value_of(const at::Tensor& tensor);
  /// The node's arguments, with handles for its tensors.
  c10::Stack arguments();
  /// Abandons the trace unless `returned` fits the node's results.
  Decomposition finish(const std::vector<c10::IValue>& returned);

  void intercept(const c10::OperatorHandle& op, c10::Stack& stack);

 private:
  struct Traced {
    at::Tensor handle, shadow;
    Value* value;
  };

  /// The shadows of the node's operands are filled with `fill`.
  Tracer(GraphStore& store, const Node& node, c10::DispatchKey key, const DeriveLayouts& derive,
         int fill);

  Traced* find(const at::Tensor& tensor);
  at::Tensor track(const at::Tensor& shadow, Value* value);
  void copy_layout(const Traced& traced) const;
  bool is_known(const SymbolSet& symbols) const;
  bool has_only_constants(const c10::Stack& arguments);
  bool answer_autograd(const std::string& op, c10::Stack& stack);
  Value* make_value(const at::Tensor& tensor);
  Value* emit_factory(const std::string& op, Value* result, Expr fill_value = {});
  Argument unbox(const c10::IValue& argument, const Parameter& parameter);
  c10::IValue shadow_of(const c10::IValue& argument);
  std::optional<c10::Stack> record(const c10::OperatorHandle& op, const Schema& schema,
                                   const c10::Stack& arguments);
  bool make_symbolic(Node& node, const std::vector<c10::IValue>& shadows);
  at::Tensor record_resize(const at::Tensor& handle, const c10::IValue& size);

  GraphStore& store_;
  const Node& node_;
  c10::DispatchKey key_;
  const DeriveLayouts& derive_;
  int fill_;
  /// Those that have values where the node runs. A stride may have others.
  SymbolSet symbols_;
  Assumptions assumptions_;
  bool is_on_shadows_ = false;
  std::unordered_map<const c10::TensorImpl*, Traced> traced_;
  std::vector<Node*> nodes_;
};

}  // namespace ingot::compiler
