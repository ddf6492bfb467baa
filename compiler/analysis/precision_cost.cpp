#include "compiler/analysis/precision_cost.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>

#include "compiler/analysis/figures.h"
#include "compiler/analysis/switched_model.h"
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

void print_worst_layers(SwitchedModel& model, std::size_t shown) {
  const std::size_t count = model.switches().size();
  std::vector<double> alone(count);
  std::vector<std::size_t> order;
  for (std::size_t layer = 0; layer < count; ++layer) {
    if (model.switches()[layer].layers.empty()) continue;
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
               printable(fmt::to_string(fmt::join(model.switches()[layer].layers, ", "))));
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
  LabelledDeviation print_results(const Compilation& compilation) {
    LoadedModel loaded(compilation, options_.name, settings_);
    Evaluator evaluator(*original_);
    LabelledDeviation worst;
    for (const RequestedCall& call : calls_) {
      const Evaluation actual = perform(loaded, call);
      expected_.push_back(evaluator.call(original_->methods[call.method], call.inputs));
      signatures_.push_back(compilation.plan.program.functions[call.method].signature);
      fmt::print("{}: the generated code against libtorch\n", call.label);
      for (const LabelledDeviation& result :
           deviations_of(actual, expected_.back(), signatures_.back())) {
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
      for (const LabelledDeviation& result :
           deviations_of(model.reference[k], expected_[k], signatures_[k]))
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
  const Precision of_cache = model.pipeline.cache_precision;
  if (!is_narrow(requested) && !is_narrow(of_cache)) return false;
  const Compilation compilation = compile_quietly(model);
  // A layer may be wider than was asked for, and then deserves no more allowance than it needs.
  Precision narrowest = of_cache;
  for (const WeightedLayer& layer : compilation.plan.program.layers)
    narrowest = std::max(narrowest, std::min(layer.precision, requested));
  if (!is_narrow(narrowest)) return false;
  print_warnings(*compilation.model);

  const double tolerance = options.tolerance.value_or(default_tolerance(narrowest));
  CostReport report(model, calls);
  const LabelledDeviation worst = report.print_results(compilation);
  const double unexplained = report.print_layers(is_narrow(requested) ? options.worst_layers : 0);
  if (worst.deviation.error <= tolerance) return true;
  throw UserError(fmt::format(
      "{} is beyond the tolerance of {}: {}; {}", worst.label, tolerance, worst.deviation.text,
      unexplained > tolerance ? "it is so at full precision too, so verify without --precision"
                              : "name layers with --keep, or allow more with --tolerance"));
}

}  // namespace ingot::compiler
