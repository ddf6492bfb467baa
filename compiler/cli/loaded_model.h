// A compiled model, built and loaded into this process.
#pragma once

#include <ingot/harness.h>

#include <memory>
#include <string>
#include <vector>

#include "compiler/aten/evaluator.h"
#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

/// One runner: state carries over from call to call.
class LoadedModel {
 public:
  /// `compilation` must outlive it. Zero threads means one for each CPU.
  LoadedModel(const Compilation& compilation, const std::string& name, int threads);

  /// `inputs` has an entry for each port that is not kAbsent, of that port's type and rank. Throws
  /// UserError with the model's message if it fails.
  Evaluation call(int method, std::vector<HostTensor> inputs);

  /// For calls that must copy nothing.
  Harness& harness() { return *harness_; }

 private:
  const Program& program_;
  std::unique_ptr<Harness> harness_;
};

/// The inputs as `Harness::call` takes them. They point into `inputs`.
std::vector<UntypedView> views_of(std::vector<HostTensor>& inputs, const Signature& signature);

}  // namespace ingot::compiler
