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

/// Gives every method a last input of bools. A narrow one of `layers` then keeps the archive's
/// precision unless its bool is set. Returns the names of the layers that each bool controls. The
/// model has its weights extracted.
std::vector<std::vector<std::string>> add_precision_switches(
    Model& model, PrecisionPolicy& policy, const std::vector<WeightedLayer>& layers);

}  // namespace ingot::compiler
