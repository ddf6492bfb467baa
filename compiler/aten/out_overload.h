// Finds the overload of an operator that writes its results into tensors of the caller's.
#pragma once

#include "compiler/aten/schema.h"

namespace ingot::compiler {

/// The overload that takes the parameters of `schema`, then a tensor for each of its results. Null
/// if there is none for the CPU, or if it would only copy from `schema`'s own results.
const Schema* out_overload(const Schema& schema);

}  // namespace ingot::compiler
