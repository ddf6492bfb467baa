// One build of a model in which any choice of layers can be narrow, with the real kernels.
#pragma once

#include <string>
#include <vector>

#include "compiler/analysis/comparison.h"
#include "compiler/host/requests.h"

namespace ingot::compiler {

struct LabelledDeviation {
  std::string label;
  Deviation deviation;
};

/// Of the mutated inputs, then of the outputs.
std::vector<LabelledDeviation> deviations_of(const Evaluation& actual, const Evaluation& expected,
                                             const Signature& signature);

class SwitchedModel {
 public:
  /// A layer whose switch is off has the precision `fallback`. The calls must outlive it.
  SwitchedModel(const ModelOptions& model, RunnerSettings settings,
                const std::vector<RequestedCall>& calls, Precision fallback = Precision::kArchive);

  const PrecisionSwitches& switches() const { return compilation_.switches; }

  /// What errors are measured against: at first, the results with every switch off.
  std::vector<Evaluation> reference;

  /// The largest error of any result.
  double error_with(const std::vector<bool>& narrow);

 private:
  std::vector<Evaluation> run(const std::vector<bool>& narrow);

  Compilation compilation_;
  LoadedModel loaded_;
  const std::vector<RequestedCall>& calls_;
};

}  // namespace ingot::compiler
