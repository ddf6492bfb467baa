// Runs a model on real inputs with its floats, and measures what its layers take in.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "compiler/ir/host_tensor.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Makes every call, with `evaluate`.
using CalibrationCalls = std::function<void(
    const std::function<void(const Method&, const std::vector<HostTensor>&)>& evaluate)>;

/// An operand whose features lie along `dim`. Several may count as one, under the same number.
struct WatchedInput {
  const Value* operand;
  std::int64_t dim;
  std::size_t number;
};
using WatchedInputs = std::multimap<const Node*, WatchedInput>;

/// Of finite values. It is empty if there were none.
struct FeatureRanges {
  std::vector<float> least, greatest, mean;
  std::int64_t count = 0;  ///< Of each feature's values.
};

/// The numbers are below `count`.
std::vector<FeatureRanges> measure_ranges(const Model& model, const CalibrationCalls& calls,
                                          const WatchedInputs& inputs, std::size_t count);

/// Hands `sink` the feedback that encode_narrow takes, for each number that the calls reach. It
/// makes the errors of a layer's weights cancel for such inputs. `doubts` has, for each number, how
/// much the weights should also suit any other input: from 0 for hardly, to 1 for as much.
void measure_feedback(const Model& model, const CalibrationCalls& calls,
                      const WatchedInputs& inputs, const std::map<std::size_t, double>& doubts,
                      const std::function<void(std::size_t number, std::span<const float>)>& sink);

}  // namespace ingot::compiler
