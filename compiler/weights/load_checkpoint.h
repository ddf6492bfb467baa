// What load_state_dict does to a module, done to a model that has been compiled.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/model.h"
#include "compiler/ir/plan.h"
#include "compiler/weights/checkpoint.h"

namespace ingot::compiler {

/// Makes the weights come from the checkpoint, and returns the names of those that keep the
/// archive's values because no state_dict has them. Throws UserError if the checkpoint does not
/// fit.
std::vector<std::string> load_checkpoint(Model& model, const Plan& plan,
                                         const std::vector<StoredName>& names,
                                         const Checkpoint& checkpoint);

/// The first few names in quotes, and how many more there are.
std::string list_names(std::vector<std::string> names);

}  // namespace ingot::compiler
