// Finds the stored tensors that the methods of one archive have in common. Each method comes with
// copies of its own, and PyTorch does not record that they were one tensor.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/archive.h"
#include "compiler/frontend/exported.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Merges the tensors that had one address, and otherwise those of the same name and bytes, unless
/// `sharing` keeps them apart. Those left with equal names get their method's name in front.
/// Returns what stands for each tensor that was merged away.
std::map<const Value*, Value*> share_stored_tensors(Model& model, const StateSharing& sharing,
                                                    const exported::Addresses& addresses);

}  // namespace ingot::compiler
