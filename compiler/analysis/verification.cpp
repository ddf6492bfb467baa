#include "compiler/analysis/verification.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/analysis/comparison.h"
#include "compiler/analysis/probes.h"
#include "compiler/host/call_files.h"
#include "compiler/host/requests.h"
#include "compiler/ir/error.h"
#include "compiler/operators/traits.h"

namespace ingot::compiler {
namespace {

/// One result of a call beside its reference.
struct Check {
  std::string label;
  Comparison comparison;
};
using Checks = std::vector<Check>;

Checks::const_iterator first_mismatch(Checks::const_iterator begin, Checks::const_iterator end) {
  return std::find_if(begin, end,
                      [](const Check& check) { return !check.comparison.mismatch.empty(); });
}

/// Attention and recurrent layers are tagged as random for a dropout that inference leaves idle.
bool is_random(const Node& node) {
  return has_trait(node, kRandom) && node.find("train") == nullptr &&
         node.find("training") == nullptr && node.find("dropout_p") == nullptr;
}

std::string describe_value(const Value& value) {
  const Node& node = *value.producer;
  const std::string origin = to_string(node.origin);
  std::string text = fmt::format("{:?}, from {}", value.name, node.op);
  if (!origin.empty()) text += " in " + origin;
  return is_random(node) ? text + ", which is random" : text;
}

class Verifier {
 public:
  Verifier(const ModelOptions& options, const CallOptions& calls, double tolerance)
      : options_(options),
        original_(read_model(options)),
        calls_(calls_to_verify(*original_, options, calls)),
        settings_{calls.threads, calls.allows_tf32},
        tolerance_(tolerance) {}

  void verify() {
    const std::vector<Checks> results = run_both(0);
    for (std::size_t number = 0; number < results.size(); ++number) {
      const Checks& checks = results[number];
      const auto wrong = first_mismatch(checks.begin(), checks.end());
      if (wrong != checks.end()) {
        calls_.resize(number + 1);
        throw UserError(fmt::format("{}: {} differs from libtorch's: {}; {}", calls_.back().label,
                                    wrong->label, wrong->comparison.mismatch, explain()));
      }
      fmt::print("{}: the generated code matches libtorch\n", calls_[number].label);
      for (const Check& check : checks) {
        fmt::print("  {}: relative error {:.1e}\n", check.label, check.comparison.error);
      }
    }
  }

 private:
  /// The archive, with the first `probes` values of the last call's method as further outputs.
  std::unique_ptr<Model> read_with_probes(std::size_t probes) const {
    std::unique_ptr<Model> model = read_model(options_);
    if (probes == 0) return model;
    Method& method = model->methods[calls_.back().method];
    const std::vector<Value*> points = probe_points(method);
    add_probes(*model, method, std::span(points).first(probes));
    return model;
  }

  /// The checks of each call: its mutated inputs, then its outputs, and so the probes last.
  std::vector<Checks> run_both(std::size_t probes) const {
    const std::unique_ptr<Model> reference = read_with_probes(probes);
    PipelineOptions pipeline = options_.pipeline;
    pipeline.is_calibrated = false;  // No layer is narrow here.
    if (probes > 0) {
      pipeline.standalone = false;  // A probe may bring dead code to life, which may need libtorch.
      pipeline.dump_folder.clear();
    }
    const Compilation compilation = compile(read_with_probes(probes), pipeline);
    if (probes == 0) print_warnings(*compilation.model);
    LoadedModel loaded(compilation, options_.name, settings_);
    Evaluator evaluator(*reference);
    std::vector<Checks> results;
    for (const RequestedCall& call : calls_) {
      const Evaluation actual = perform(loaded, call);
      results.push_back(check(actual, evaluator.call(reference->methods[call.method], call.inputs),
                              compilation.plan.program.functions[call.method].signature));
    }
    return results;
  }

  Checks check(const Evaluation& actual, const Evaluation& expected,
               const Signature& signature) const {
    Checks checks;
    for (std::size_t i = 0; const KeyedPort& input : keyed_ports(signature.inputs)) {
      Comparison comparison = compare(actual.inputs[i], expected.inputs[i], tolerance_);
      if (input.port->is_mutated || !comparison.mismatch.empty()) {
        checks.push_back({fmt::format("input {:?}", input.port->name), std::move(comparison)});
      }
      ++i;
    }
    for (std::size_t i = 0; const KeyedPort& output : keyed_ports(signature.outputs)) {
      const std::string& name = output.port->name.empty() ? output.key : output.port->name;
      checks.push_back({fmt::format("output {:?}", name),
                        compare(actual.outputs[i], expected.outputs[i], tolerance_)});
      ++i;
    }
    return checks;
  }

  /// The mismatch is worth reporting even if the search for its cause fails.
  std::string explain() const {
    try {
      return find_cause();
    } catch (const std::exception& error) {
      const std::string_view reason = error.what();
      return fmt::format("the search for its cause failed: {}",
                         reason.substr(0, reason.find('\n')));
    }
  }

  /// The last call has gone wrong. A probe keeps its value from being fused or folded, and so can
  /// hide the fault; then the search is for the probe that hides it.
  std::string find_cause() const {
    const std::vector<Value*> points = probe_points(original_->methods[calls_.back().method]);
    if (points.empty()) return "the method computes nothing else";
    const Checks checks = run_both(points.size()).back();
    const auto probes = checks.end() - std::ssize(points);
    if (const auto wrong = first_mismatch(probes, checks.end()); wrong != checks.end()) {
      return fmt::format("the first value to diverge is {}: {}",
                         describe_value(*points[wrong - probes]), wrong->comparison.mismatch);
    }
    if (first_mismatch(checks.begin(), probes) != probes) return "every value before it matches";

    std::size_t fails = 0, passes = points.size();
    while (passes - fails > 1) {
      const std::size_t middle = (fails + passes) / 2;
      const Checks trial = run_both(middle).back();
      (first_mismatch(trial.begin(), trial.end()) == trial.end() ? passes : fails) = middle;
    }
    return fmt::format("it matches once nothing is fused with {}",
                       describe_value(*points[passes - 1]));
  }

  const ModelOptions& options_;
  std::unique_ptr<Model> original_;
  std::vector<RequestedCall> calls_;
  RunnerSettings settings_;
  double tolerance_;
};

}  // namespace

void verify_against_libtorch(const ModelOptions& model, const CallOptions& calls,
                             double tolerance) {
  Verifier(model, calls, tolerance).verify();
}

}  // namespace ingot::compiler
