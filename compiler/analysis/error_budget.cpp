// Errors of separate layers add up about as squares do, so layers are widened in the order of
// squared error for their work. Every choice is then measured.
#include "compiler/analysis/error_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/analysis/switched_model.h"
#include "compiler/aten/evaluator.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"
#include "compiler/system/progress.h"

namespace ingot::compiler {
namespace {

class ErrorBudget {
 public:
  explicit ErrorBudget(const ModelOptions& options)
      : options_(options),
        original_(read_model(options)),
        calls_(requested_calls(*original_, options, options.calibration)) {
    Evaluator evaluator(*original_);
    for (const RequestedCall& call : calls_)
      expected_.push_back(evaluator.call(original_->methods[call.method], call.inputs));
  }

  PrecisionChoice choose() {
    const double limit = *options_.max_error;
    PrecisionChoice choice{{}, error_of({})};
    // The build that is shipped merges and fuses more than the one that is searched, and so
    // differs.
    double allowed = limit;
    while (choice.error > limit) {
      const std::vector<std::string> earlier = std::exchange(choice.kept, {});
      if (options_.pipeline.precision == Precision::kInt4) {
        widen(Precision::kInt8, Precision::kArchive, allowed, choice.kept);
        widen(Precision::kInt4, Precision::kInt8, allowed, choice.kept);
      } else {
        widen(options_.pipeline.precision, Precision::kArchive, allowed, choice.kept);
      }
      if (choice.kept != earlier) choice.error = error_of(choice.kept);
      if (choice.error > limit && (is_exhausted_ || allowed < limit / 4)) {
        throw UserError(
            fmt::format("--max-error {} is out of reach: {:.2g} remains with {} layers kept", limit,
                        choice.error, choice.kept.size()));
      }
      allowed *= 0.9 * std::min(limit / choice.error, 1.0);
    }
    return choice;
  }

 private:
  ModelOptions options_with(const std::vector<std::string>& kept) const {
    ModelOptions options = options_;
    options.pipeline.dump_folder.clear();
    std::ranges::copy(kept, std::back_inserter(options.pipeline.kept_modules));
    return options;
  }

  /// A bare name after --keep would widen those to float32.
  bool has_narrow_weights() const {
    return std::ranges::any_of(original_->tensors, [](const StoredTensor& tensor) {
      return tensor.value->type.shape.size() > 1 && size_of(tensor.value->type.dtype) < 4;
    });
  }

  double error_of(const std::vector<std::string>& kept) const {
    const Compilation compilation = compile_quietly(options_with(kept));
    LoadedModel loaded(compilation, options_.name, {0});
    double error = 0;
    for (std::size_t k = 0; k < calls_.size(); ++k) {
      const Signature& signature = compilation.plan.program.functions[calls_[k].method].signature;
      for (const LabelledDeviation& result :
           deviations_of(perform(loaded, calls_[k]), expected_[k], signature))
        error = std::max(error, result.deviation.error);
    }
    return error;
  }

  /// The switches that do something, those first that cost most error for their work.
  static std::vector<std::size_t> worst_first(SwitchedModel& model, ProgressLine& progress) {
    const PrecisionSwitches& switches = model.switches();
    std::vector<double> costs(switches.size());
    std::vector<std::size_t> order;
    for (std::size_t i = 0; i < switches.size(); ++i) {
      if (switches[i].layers.empty()) continue;
      progress.show(fmt::format("choosing precisions: layer {} of {}", i + 1, switches.size()));
      std::vector<bool> narrow(switches.size());
      narrow[i] = true;
      const double error = model.error_with(narrow);
      costs[i] = error * error / std::max(switches[i].work, 1.0);
      if (error > 0) order.push_back(i);
    }
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return costs[i]; });
    return order;
  }

  /// Adds to `kept` the layers that need `fallback` in place of `precision`.
  void widen(Precision precision, Precision fallback, double allowed,
             std::vector<std::string>& kept) {
    ModelOptions options = options_with(kept);
    options.pipeline.precision = precision;
    SwitchedModel model(options, {0}, calls_, fallback);
    const auto error_with = [&](const std::vector<bool>& narrow) {
      std::swap(model.reference, expected_);
      const double error = model.error_with(narrow);
      std::swap(model.reference, expected_);
      return error;
    };
    std::vector<bool> narrow(model.switches().size(), true);
    if (error_with(narrow) <= allowed) return;
    ProgressLine progress;
    const std::vector<std::size_t> order = worst_first(model, progress);
    progress.show("choosing precisions: searching");
    const auto widen_first = [&](std::size_t count) {
      for (std::size_t i = 0; i < order.size(); ++i) narrow[order[i]] = i >= count;
    };
    std::size_t too_few = 0, enough = order.size();
    while (too_few + 1 < enough) {
      const std::size_t middle = (too_few + enough) / 2;
      widen_first(middle);
      (error_with(narrow) <= allowed ? enough : too_few) = middle;
    }
    widen_first(enough);
    is_exhausted_ = fallback == Precision::kArchive ? enough == order.size() : is_exhausted_;
    // The last one may have left room for some before it.
    for (std::size_t i = std::max<std::size_t>(enough, 1) - 1; i-- > 0;) {
      narrow[order[i]] = true;
      narrow[order[i]] = error_with(narrow) <= allowed;
    }
    for (std::size_t i = 0; i < narrow.size(); ++i) {
      if (narrow[i]) continue;
      for (const std::string& layer : model.switches()[i].layers)
        kept.push_back(is_narrow(fallback) || has_narrow_weights()
                           ? fmt::format("{}={}", layer, name_of(fallback))
                           : layer);
    }
  }

  const ModelOptions& options_;
  std::unique_ptr<Model> original_;
  std::vector<RequestedCall> calls_;
  std::vector<Evaluation> expected_;
  bool is_exhausted_ = false;  ///< Whether the last search has had to widen every layer.
};

}  // namespace

PrecisionChoice choose_within_error(const ModelOptions& options) {
  return ErrorBudget(options).choose();
}

}  // namespace ingot::compiler
