#include "compiler/host/calibration.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/aten/statistics.h"
#include "compiler/aten/weights.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"
#include "compiler/passes/graph/layers.h"
#include "compiler/system/progress.h"

namespace ingot::compiler {
namespace {

bool is_silent(const FeatureRanges& ranges, std::size_t channel) {
  return ranges.least[channel] == 0 && ranges.greatest[channel] == 0;
}

/// How far from zero each channel is to reach, on one side. The tensor's extreme would leave a
/// faint channel few levels. Its own would clip what calibration has not seen, and spread the
/// weights that its step goes into. So it moves from the first towards their geometric mean as its
/// count of values grows, from 500 to 5,000. A channel that was always zero tells nothing of
/// itself.
std::vector<float> reaches_of(const FeatureRanges& ranges, float sign) {
  const std::vector<float>& extremes = sign < 0 ? ranges.least : ranges.greatest;
  constexpr float kHeadroom = 1.15F, kLeastShare = 1.0F / 16;
  const float exponent =
      std::clamp(std::log10(static_cast<float>(ranges.count) / 500), 0.0F, 1.0F) / 2;
  float largest = std::numeric_limits<float>::min();
  for (const float extreme : extremes) largest = std::max(largest, extreme * sign);
  std::vector<float> reaches;
  for (std::size_t c = 0; c < extremes.size(); ++c) {
    const float share =
        is_silent(ranges, c) ? 1 : std::pow(std::max(extremes[c] * sign, 0.0F) / largest, exponent);
    reaches.push_back(std::max(share, kLeastShare) * largest * kHeadroom);
  }
  return reaches;
}

struct ChannelSteps {
  std::uint8_t zero_level = 0;
  std::vector<float> steps;
};

/// With the zero level that makes the steps smallest.
ChannelSteps choose_steps(const FeatureRanges& ranges) {
  const std::vector<float> below = reaches_of(ranges, -1), above = reaches_of(ranges, 1);
  ChannelSteps best;
  double least = std::numeric_limits<double>::infinity();
  for (int zero = 0; zero < 256; ++zero) {
    std::vector<float> steps;
    double squares = 0;
    for (std::size_t c = 0; c < below.size(); ++c) {
      const double step = std::max({below[c] / (zero + 0.5), above[c] / (255.5 - zero), 1e-30});
      steps.push_back(static_cast<float>(step));
      squares += step * step;
    }
    if (squares >= least) continue;
    least = squares;
    best = {static_cast<std::uint8_t>(zero), std::move(steps)};
  }
  return best;
}

/// Call `number` of the calibration inputs, which is read only now. Every precision switch is on.
RequestedCall calibration_call(const Compilation& compilation, const ModelOptions& options,
                               std::size_t number) {
  CallOptions one{{options.calibration.inputs[number]}, options.calibration.methods};
  if (one.methods.size() > 1) one.methods = {one.methods[number]};
  if (!options.pipeline.switched_precision)
    return requested_calls(*compilation.model, options, one).front();
  Model plain;
  for (const Method& method : compilation.model->methods) {
    Signature& signature = plain.methods.emplace_back(method.name, method.signature).signature;
    signature.inputs.pop_back();
    signature.input_tree.keys.pop_back();
    signature.input_tree.children.pop_back();
  }
  RequestedCall call = requested_calls(plain, options, one).front();
  const auto count = std::ssize(compilation.switches);
  call.inputs.push_back({DType::kBool, {count}, std::vector<std::byte>(count, std::byte{1})});
  return call;
}

class Calibrator {
 public:
  Calibrator(Compilation& compilation, const ModelOptions& options)
      : compilation_(compilation), model_(*compilation.model), options_(options) {}

  /// Each of these says whether the model has anything of its kind.
  bool fix_scales() {
    const std::vector<FixedScales>& all = compilation_.fixed_scales;
    WatchedInputs inputs;
    for (const FixedScales& scales : all)
      inputs.insert({scales.node, {operands_of(*scales.node)[0], scales.dim, inputs.size()}});
    if (all.empty()) return false;
    const std::vector<FeatureRanges> ranges =
        measure_ranges(model_, calls("measuring ranges"), inputs, all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      bool has_values = false;
      for (std::size_t c = 0; c < ranges[i].mean.size(); ++c)
        has_values |= !is_silent(ranges[i], c);
      if (!has_values) {
        throw UserError(
            fmt::format("no input of --calibrate brings finite values other than zero to {}; add "
                        "one that does, or give it to --keep",
                        describe(all[i].node->origin)));
      }
      const auto [zero_level, steps] = choose_steps(ranges[i]);
      std::vector<float> inverses, means;
      for (std::size_t c = 0; c < steps.size(); ++c) {
        inverses.push_back(1 / steps[c]);
        means.push_back(ranges[i].mean[c] / steps[c]);
      }
      fill(all[i].steps, steps);
      fill(all[i].inverse_steps, inverses);
      fill(all[i].mean_steps, means);
      fill(all[i].zero_level, std::vector{zero_level});
    }
    return true;
  }

  bool round_weights() {
    const std::vector<Weight>& weights = compilation_.plan.program.weights;
    const WatchedInputs inputs = inputs_of_4_bit_layers();
    std::map<std::size_t, double> doubts;
    for (const auto& [node, input] : inputs) {
      const auto is_tied = [&](const Value* tensor) {
        return compilation_.plan.program.precision.tied_tables.contains(tensor);
      };
      // An embedding reads such a table too, and there no error cancels another.
      doubts[input.number] =
          std::ranges::any_of(stored_sources(*weights[input.number].source), is_tied) ? kTiedDoubt
                                                                                      : 0;
    }
    if (!doubts.empty()) compilation_.ready_entries.resize(weights.size());
    const std::vector<std::map<std::size_t, double>> rounds = in_rounds(doubts);
    for (std::size_t round = 0, done = 0; round < rounds.size(); ++round) {
      WatchedInputs watched = inputs;
      std::erase_if(
          watched, [&](const auto& entry) { return !rounds[round].contains(entry.second.number); });
      const auto encode = [&](std::size_t number, std::span<const float> feedback) {
        progress_.show(fmt::format("calibrating: rounding layer {} of {}", ++done, doubts.size()));
        const auto keep = [&](std::size_t /*index*/, std::span<const std::byte> bytes) {
          compilation_.ready_entries[number] =
              compilation_.calibrated_entries.emplace_back(bytes.begin(), bytes.end());
        };
        encode_weights(model_, {weights[number]}, keep, feedback.data());
      };
      measure_feedback(model_, calls(fmt::format("round {} of {}", round + 1, rounds.size())),
                       watched, rounds[round], encode);
    }
    return !doubts.empty();
  }

 private:
  static constexpr double kTiedDoubt = 0.1;

  CalibrationCalls calls(const std::string& activity) {
    return [this, activity](const auto& evaluate) {
      const std::size_t count = options_.calibration.inputs.size();
      for (std::size_t number = 0; number < count; ++number) {
        progress_.show(fmt::format("calibrating: {}, input {} of {}", activity, number + 1, count));
        const RequestedCall call = calibration_call(compilation_, options_, number);
        try {
          evaluate(model_.methods[call.method], call.inputs);
        } catch (const UserError& error) {
          throw UserError(fmt::format("{}: {}", call.label, error.what()));
        }
      }
    };
  }

  template <typename Element>
  void fill(const Value* table, std::vector<Element> elements) {
    StoredTensor& stored = *std::ranges::find(model_.tensors, table, &StoredTensor::value);
    const auto owner = std::make_shared<const std::vector<Element>>(std::move(elements));
    stored.storage = std::as_bytes(std::span(*owner));
    stored.keep_alive = owner;
    stored.value->strides = row_major_strides(table->type.shape);
  }

  /// Their numbers are those of the entries.
  WatchedInputs inputs_of_4_bit_layers() const {
    std::multimap<std::vector<const Value*>, std::size_t> entries;
    const std::vector<Weight>& weights = compilation_.plan.program.weights;
    for (std::size_t number = 0; number < weights.size(); ++number) {
      const Weight& weight = weights[number];
      if (weight.precision == Precision::kInt4 && weight.encoding == Encoding::kPanels &&
          weight.matrices == 1)
        entries.emplace(stored_sources(*weight.source), number);
    }
    WatchedInputs inputs;
    const auto add = [&](const Node& node) {
      const std::optional<Layer> layer = read_product(node);
      if (!layer || layer->input == nullptr || !layer->weight->is_weight) return;
      const Shape& shape = layer->input->type.shape;
      const bool is_product =
          layer->kind == Layer::Kind::kLinear || layer->kind == Layer::Kind::kMatmul;
      const std::int64_t dim =
          std::ssize(shape) - (is_product ? 1 : std::ssize(layer->weight->type.shape) - 1);
      for (auto [entry, end] = entries.equal_range(stored_sources(*layer->weight)); entry != end;
           ++entry) {
        if (shape.at(dim) == weights[entry->second].rows)
          inputs.insert({&node, {layer->input, dim, entry->second}});
      }
    };
    for (const Method& method : model_.methods) for_each_node(method.graph, add);
    return inputs;
  }

  /// A layer's statistics are the square of its inputs, so the model runs once for as many layers
  /// as take half the memory of its own tensors.
  std::vector<std::map<std::size_t, double>> in_rounds(
      const std::map<std::size_t, double>& layers) const {
    std::int64_t budget = 0;
    for (const StoredTensor& tensor : model_.tensors) {
      if (tensor.value->is_weight)
        budget +=
            element_count(tensor.value->type.shape).hint() * size_of(tensor.value->type.dtype) / 2;
    }
    budget = std::max(budget, std::int64_t{64} << 20);
    std::vector<std::map<std::size_t, double>> rounds;
    std::int64_t left = 0;
    for (const auto& layer : layers) {
      const std::int64_t k = compilation_.plan.program.weights[layer.first].rows, bytes = 4 * k * k;
      if (bytes > left) {
        rounds.emplace_back();
        left = budget;
      }
      rounds.back().insert(layer);
      left -= bytes;
    }
    return rounds;
  }

  Compilation& compilation_;
  Model& model_;
  const ModelOptions& options_;
  ProgressLine progress_;
};

}  // namespace

void calibrate(Compilation& compilation, const ModelOptions& options) {
  if (options.calibration.inputs.empty()) return;
  // A wrong file is reported before the work on the others.
  for (std::size_t number = 0; number < options.calibration.inputs.size(); ++number)
    calibration_call(compilation, options, number);
  Calibrator calibrator(compilation, options);
  const bool has_scales = calibrator.fix_scales();
  if (calibrator.round_weights() || has_scales || options.max_error) return;
  compilation.model->warn(
      "--calibrate changes nothing: the model has no int4 layer, and no int8 convolution of "
      "float32 values");
}

}  // namespace ingot::compiler
