// What --precision and --keep need at the level of the Graph IR.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/loops.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Finds the stored tensors of the modules that `kept` names, each as "PATTERN" for float32 or as
/// "PATTERN=PRECISION"; a later one overrides an earlier. Needs a model without mutation whose
/// layers are not yet folded or merged. Throws UserError for a pattern that matches nothing.
PrecisionPolicy choose_precisions(const Model& model, Precision precision,
                                  const std::vector<std::string>& kept);

/// Keeps in 16 or 8 bits the state that attention takes its keys and values from. Each row of bytes
/// has a scale, in state of its own. Needs attention fused. Throws UserError if there is no such
/// state.
void narrow_caches(Model& model, Precision precision);

struct PrecisionSwitch {
  std::vector<const Value*> weights;  ///< Those whose layers it controls.
  double work = 0;                    ///< About how many multiply-adds those have.
  std::vector<std::string> layers;    ///< The names of those that lowering has made narrow.
};
using PrecisionSwitches = std::vector<PrecisionSwitch>;

/// Gives every method a last input of bools. A layer that the policy would make narrower than
/// `fallback` then has that precision unless its bool is set. The model has its weights extracted.
PrecisionSwitches add_precision_switches(Model& model, PrecisionPolicy& policy, Precision fallback);

/// Fills in their `layers`.
void name_switches(PrecisionSwitches& switches, const std::vector<WeightedLayer>& layers);

}  // namespace ingot::compiler
