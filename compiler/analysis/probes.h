// Makes a method's intermediate values visible, as further outputs.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// The tensors that a method computes outside control flow and that have defined contents, in
/// order. The method is as `read_archive` gives it.
std::vector<Value*> probe_points(const Method& method);

/// Appends an output for each of `points`, which has the value's contents as they were when it was
/// computed, whatever later nodes write to it.
void add_probes(Model& model, Method& method, std::span<Value* const> points);

}  // namespace ingot::compiler
