// Computes the entries of the weights file with libtorch.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "compiler/ir/loops.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Throws UserError if a scale that is folded into a layer is too large for that.
void check_folded_scales(const Model& model);

/// Hands each entry's bytes to `sink`, in order; they are valid only during that call. Evaluates
/// just the part of the weights graph that the entries need. Throws UserError if libtorch refuses.
/// A `feedback` is for encode_narrow, and serves every entry.
void encode_weights(const Model& model, const std::vector<Weight>& weights,
                    const std::function<void(std::size_t index, std::span<const std::byte>)>& sink,
                    const float* feedback = nullptr);

}  // namespace ingot::compiler
