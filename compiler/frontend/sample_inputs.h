// The inputs that a model was exported with, as its archive keeps them.
#pragma once

#include <filesystem>
#include <vector>

#include "compiler/ir/host_tensor.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// One tensor for each of the method's input ports that is not kAbsent; a scalar has no dimensions.
/// `method` must have been read from `path`. Throws UserError if the archive keeps no usable
/// inputs.
std::vector<HostTensor> read_sample_inputs(const std::filesystem::path& path, const Method& method);

}  // namespace ingot::compiler
