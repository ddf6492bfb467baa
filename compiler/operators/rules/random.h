// Random numbers, for the rules that need some.
#pragma once

#include "compiler/lowering/builder.h"

namespace ingot::compiler {

/// Bools that are each false with the probability `rate`.
Tensor kept_elements(Builder& build, const Shape& shape, double rate);

}  // namespace ingot::compiler
