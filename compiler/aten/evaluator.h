// Runs a model's methods operator by operator in libtorch: the reference for everything we
// generate.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "compiler/ir/host_tensor.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

class Interpreter;

/// Ports of kind kAbsent have no entry in either list. A scalar is a tensor of rank 0.
struct Evaluation {
  std::vector<HostTensor> outputs;
  /// The inputs after the call, which may have changed them.
  std::vector<HostTensor> inputs;
};

/// Takes a model as read, or after any of the graph passes. The model must outlive it unchanged.
class Evaluator {
 public:
  explicit Evaluator(const Model& model);
  ~Evaluator();

  /// `inputs` has an entry for each input port that is not kAbsent. State carries over from call to
  /// call. Throws UserError if the inputs do not fit the signature or an operator raises.
  Evaluation call(const Method& method, const std::vector<HostTensor>& inputs);

  /// That of the Interpreter which runs each call.
  std::function<bool(const Node&, Interpreter&)> intercept;

 private:
  struct Tensors;
  const Model& model_;
  std::unique_ptr<Tensors> tensors_;
};

}  // namespace ingot::compiler
