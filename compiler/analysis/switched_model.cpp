#include "compiler/analysis/switched_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "compiler/host/call_files.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

ModelOptions with_switches(ModelOptions options, Precision fallback) {
  options.pipeline.switched_precision = fallback;
  options.pipeline.dump_folder.clear();
  return options;
}

}  // namespace

std::vector<LabelledDeviation> deviations_of(const Evaluation& actual, const Evaluation& expected,
                                             const Signature& signature) {
  std::vector<LabelledDeviation> results;
  for (std::size_t i = 0; const KeyedPort& input : keyed_ports(signature.inputs)) {
    if (input.port->is_mutated) {
      results.push_back({fmt::format("input {:?}", input.port->name),
                         deviation_of(actual.inputs[i], expected.inputs[i])});
    }
    ++i;
  }
  for (std::size_t i = 0; const KeyedPort& output : keyed_ports(signature.outputs)) {
    results.push_back(
        {fmt::format("output {:?}", output.port->name.empty() ? output.key : output.port->name),
         deviation_of(actual.outputs[i], expected.outputs[i])});
    ++i;
  }
  return results;
}

SwitchedModel::SwitchedModel(const ModelOptions& model, RunnerSettings settings,
                             const std::vector<RequestedCall>& calls, Precision fallback)
    : compilation_(compile_quietly(with_switches(model, fallback))),
      loaded_(compilation_, model.name, settings),
      calls_(calls) {
  reference = run(std::vector<bool>(switches().size()));
}

double SwitchedModel::error_with(const std::vector<bool>& narrow) {
  std::vector<Evaluation> evaluations;
  try {
    evaluations = run(narrow);
  } catch (const UserError&) {
    return std::numeric_limits<double>::infinity();  // The error has tripped a model's check.
  }
  double error = 0;
  for (std::size_t k = 0; k < calls_.size(); ++k) {
    const Signature& signature = compilation_.model->methods[calls_[k].method].signature;
    for (const LabelledDeviation& result : deviations_of(evaluations[k], reference[k], signature))
      error = std::max(error, result.deviation.error);
  }
  return error;
}

std::vector<Evaluation> SwitchedModel::run(const std::vector<bool>& narrow) {
  HostTensor switches{DType::kBool, {std::ssize(narrow)}};
  for (const bool is_set : narrow) switches.bytes.push_back(static_cast<std::byte>(is_set));
  loaded_.reset();
  std::vector<Evaluation> evaluations;
  for (RequestedCall call : calls_) {
    call.inputs.push_back(switches);
    evaluations.push_back(perform(loaded_, std::move(call)));
  }
  return evaluations;
}

}  // namespace ingot::compiler
