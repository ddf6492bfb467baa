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

/// For each switch, the weights whose layers it controls.
using PrecisionSwitches = std::vector<std::vector<const Value*>>;

/// Gives every method a last input of bools. A layer that the policy would make narrow then keeps
/// the archive's precision unless its bool is set. The model has its weights extracted.
PrecisionSwitches add_precision_switches(Model& model, PrecisionPolicy& policy);

/// For each switch, the names of those of its layers that lowering has made narrow.
std::vector<std::vector<std::string>> switched_layers(const PrecisionSwitches& switches,
                                                      const std::vector<WeightedLayer>& layers);

}  // namespace ingot::compiler
