// The names under which a model's modules held their tensors, as a checkpoint has them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/package.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// A parameter, buffer or constant of one method. Tied tensors have one for each of their names.
struct StoredName {
  std::string method, name;
  /// False for a constant or a non-persistent buffer.
  bool is_in_state_dict = false;
  /// As in the archive. Empty if Ingot cannot read it, which an unused tensor is allowed.
  std::optional<SavedTensor> saved;
  /// The stored tensor that took this name, if one did.
  Value* value = nullptr;
};

/// Adds the names of a method that has just been imported.
void add_stored_names(const exported::Program& program, TensorStore& tensors, const Method& method,
                      std::vector<StoredName>& names);

}  // namespace ingot::compiler
