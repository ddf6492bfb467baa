// Asks libtorch whether PyTorch could have recorded a graph.
#pragma once

#include <optional>
#include <string>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// What is wrong with the first node that libtorch refuses, or whose results come out other than as
/// recorded. It takes a model as read, and runs each node by itself on made-up data, passing over
/// those that are large or whose sizes depend on data.
std::optional<std::string> find_inconsistency(const Model& model);

}  // namespace ingot::compiler
