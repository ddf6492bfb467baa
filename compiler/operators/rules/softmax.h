// Softmax, for the rules that are built on it.
#pragma once

#include <cstdint>

#include "compiler/lowering/builder.h"

namespace ingot::compiler {

/// kSafe gives zeros, rather than NaN, for a row that is all -infinity.
enum class SoftmaxKind : std::uint8_t { kPlain, kLogarithm, kSafe };

Tensor softmax(Builder& build, const Tensor& input, int dim, SoftmaxKind kind);

}  // namespace ingot::compiler
