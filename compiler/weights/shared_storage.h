// Saved tensors that share memory: tied weights, and views of one another.
#pragma once

#include <optional>
#include <vector>

#include "compiler/weights/checkpoint.h"

namespace ingot::compiler {

/// Whether the stretches of storage from their first to their last elements meet.
bool may_overlap(const SavedTensor& a, const SavedTensor& b);

/// The same type, shape and bytes.
bool have_equal_elements(const SavedTensor& a, const SavedTensor& b);

/// A checkpoint's tensor, and the tensor of the archive that it replaces, which has its shape.
struct LoadedTensor {
  const SavedTensor* old;
  const CheckpointTensor* tensor;
};

/// What `target` would hold, in the checkpoint's type, if each replacement were copied into the
/// storage that they all share. Empty if they leave some of it as it was. Throws UserError if two
/// disagree.
std::optional<SavedTensor> after_loading(const SavedTensor& target,
                                         const std::vector<LoadedTensor>& replacements);

}  // namespace ingot::compiler
