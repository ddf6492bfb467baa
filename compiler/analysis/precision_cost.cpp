#include "compiler/analysis/precision_cost.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <limits>

#include "compiler/analysis/comparison.h"
#include "compiler/analysis/figures.h"
#include "compiler/host/call_files.h"
#include "compiler/host/requests.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

/// The narrowest precision that the options name.
Precision narrowest_of(const PipelineOptions& options) {
  Precision narrowest = options.precision;
  for (const std::string& choice : options.kept_modules) {
    for (const auto& [name, precision] : precisions_by_name()) {
      if (choice.ends_with("=" + name)) narrowest = std::max(narrowest, precision);
    }
  }
  return narrowest;
}

/// A few times what the precision costs a model that takes well to it.
double default_tolerance(Precision precision) {
  if (precision == Precision::kFloat16) return 0.01;
  if (precision == Precision::kBFloat16) return 0.05;
  return precision == Precision::kInt8 ? 0.15 : 0.5;
}

struct Result {
  std::string label;
  Deviation deviation;
};

/// Of the mutated inputs, then of the outputs.
std::vector<Result> results_of(const Evaluation& actual, const Evaluation& expected,
                               const Signature& signature) {
  std::vector<Result> results;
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

/// One build of the model in which any choice of layers can be narrow, with the real kernels.
class SwitchedModel {
 public:
  SwitchedModel(const ModelOptions& model, RunnerSettings settings,
                const std::vector<RequestedCall>& calls)
      : compilation_(compile(read_model(model), with_switches(model.pipeline))),
        loaded_(compilation_, model.name, settings),
        calls_(calls),
        wide_(run(std::vector<bool>(layers().size()))) {}

  const std::vector<std::vector<std::string>>& layers() const { return compilation_.switches; }
  /// The results with no layer narrow.
  const std::vector<Evaluation>& wide() const { return wide_; }

  /// The largest error of any result, against `wide`.
  double error_with(const std::vector<bool>& narrow) {
    std::vector<Evaluation> evaluations;
    try {
      evaluations = run(narrow);
    } catch (const UserError&) {
      return std::numeric_limits<double>::infinity();  // The error has tripped a model's check.
    }
    double error = 0;
    for (std::size_t k = 0; k < calls_.size(); ++k) {
      const Signature& signature = compilation_.model->methods[calls_[k].method].signature;
      for (const Result& result : results_of(evaluations[k], wide_[k], signature))
        error = std::max(error, result.deviation.error);
    }
    return error;
  }

 private:
  static PipelineOptions with_switches(PipelineOptions options) {
    options.has_precision_switches = true;
    options.dump_folder.clear();
    return options;
  }

  std::vector<Evaluation> run(const std::vector<bool>& narrow) {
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

  Compilation compilation_;
  LoadedModel loaded_;
  const std::vector<RequestedCall>& calls_;
  std::vector<Evaluation> wide_;
};

void print_worst_layers(SwitchedModel& model, std::size_t shown) {
  const std::size_t count = model.layers().size();
  std::vector<double> alone(count);
  std::vector<std::size_t> order;
  for (std::size_t layer = 0; layer < count; ++layer) {
    if (model.layers()[layer].empty()) continue;
    std::vector<bool> narrow(count);
    narrow[layer] = true;
    alone[layer] = model.error_with(narrow);
    order.push_back(layer);
  }
  const std::size_t ranked = order.size();
  if (ranked == 0) return;
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t layer) { return alone[layer]; });
  order.resize(std::min(ranked, shown));

  fmt::print(
      "the error that a layer causes alone, and what is left with it and those above kept\n");
  fmt::print("  {:<9}{:<9}layer ({} of {})\n", "alone", "left", order.size(), ranked);
  std::vector<bool> narrow(count, true);
  for (const std::size_t layer : order) {
    narrow[layer] = false;
    fmt::print("  {:<9.1e}{:<9.1e}{}\n", alone[layer], model.error_with(narrow),
               printable(fmt::to_string(fmt::join(model.layers()[layer], ", "))));
  }
}

class CostReport {
 public:
  CostReport(const ModelOptions& options, const CallOptions& calls)
      : options_(options),
        original_(read_model(options)),
        settings_{calls.threads, calls.allows_tf32},
        calls_(calls_to_verify(*original_, options, calls)) {}

  /// Returns the largest error, labelled with its call and result.
  Result print_results(const Compilation& compilation) {
    LoadedModel loaded(compilation, options_.name, settings_);
    Evaluator evaluator(*original_);
    Result worst;
    for (const RequestedCall& call : calls_) {
      const Evaluation actual = perform(loaded, call);
      expected_.push_back(evaluator.call(original_->methods[call.method], call.inputs));
      signatures_.push_back(compilation.plan.program.functions[call.method].signature);
      fmt::print("{}: the generated code against libtorch\n", call.label);
      for (const Result& result : results_of(actual, expected_.back(), signatures_.back())) {
        fmt::print("  {}: {}\n", result.label, result.deviation.text);
        if (result.deviation.error > worst.deviation.error)
          worst = {fmt::format("{}: {}", call.label, result.label), result.deviation};
      }
    }
    return worst;
  }

  /// Returns the largest error that remains with no layer narrow.
  double print_layers(std::size_t shown) const {
    if (shown == 0) return 0;
    std::fflush(stdout);  // This takes a call for each layer.
    SwitchedModel model(options_, settings_, calls_);
    print_worst_layers(model, shown);
    double error = 0;
    for (std::size_t k = 0; k < calls_.size(); ++k) {
      for (const Result& result : results_of(model.wide()[k], expected_[k], signatures_[k]))
        error = std::max(error, result.deviation.error);
    }
    return error;
  }

 private:
  const ModelOptions& options_;
  std::unique_ptr<Model> original_;
  RunnerSettings settings_;
  std::vector<RequestedCall> calls_;
  /// Parallel to `calls_`.
  std::vector<Evaluation> expected_;
  std::vector<Signature> signatures_;
};

}  // namespace

bool report_precision_cost(const ModelOptions& model, const CallOptions& calls,
                           const VerifyOptions& options) {
  const Precision requested = narrowest_of(model.pipeline);
  if (!is_narrow(requested)) return false;
  const Compilation compilation = compile(read_model(model), model.pipeline);
  // A layer may be wider than was asked for, and then deserves no more allowance than it needs.
  Precision narrowest = Precision::kArchive;
  for (const WeightedLayer& layer : compilation.plan.program.layers)
    narrowest = std::max(narrowest, std::min(layer.precision, requested));
  if (!is_narrow(narrowest)) return false;
  print_warnings(*compilation.model);

  const double tolerance = options.tolerance.value_or(default_tolerance(narrowest));
  CostReport report(model, calls);
  const Result worst = report.print_results(compilation);
  const double unexplained = report.print_layers(options.worst_layers);
  if (worst.deviation.error <= tolerance) return true;
  throw UserError(fmt::format(
      "{} is beyond the tolerance of {}: {}; {}", worst.label, tolerance, worst.deviation.text,
      unexplained > tolerance ? "it is so at full precision too, so verify without --precision"
                              : "name layers with --keep, or allow more with --tolerance"));
}

}  // namespace ingot::compiler
