// Finds the stored tensors that the methods of one archive have in common. Each method comes with
// copies of its own, and nothing records that they were one tensor.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Merges tensors of the same name and bytes, unless a method may change one and `shared_state`
/// lacks its name. Those left with equal names get their method's name in front. Returns what
/// stands for each tensor that was merged away.
std::map<const Value*, Value*> share_stored_tensors(Model& model,
                                                    const std::vector<std::string>& shared_state);

}  // namespace ingot::compiler
