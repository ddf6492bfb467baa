#include "compiler/weights/shared_storage.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

/// In elements, from the start of the storage.
std::int64_t end_of(const SavedTensor& tensor) {
  std::int64_t last = tensor.offset;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    last += (tensor.shape[dim] - 1) * tensor.strides[dim];
  }
  return last + 1;
}

bool have_one_layout(const SavedTensor& a, const SavedTensor& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides && a.offset == b.offset;
}

/// Visits the place in storage of each element, in row-major order.
template <typename Visit>
void for_each_shared_place(const SavedTensor& tensor, const Visit& visit, std::size_t dim = 0,
                           std::int64_t offset = 0) {
  if (dim == tensor.shape.size()) return visit(tensor.offset + offset);
  for (std::int64_t index = 0; index < tensor.shape[dim]; ++index) {
    for_each_shared_place(tensor, visit, dim + 1, offset + index * tensor.strides[dim]);
  }
}

[[noreturn]] void refuse_untied(const LoadedTensor& a, const LoadedTensor& b) {
  refuse("{:?} and {:?} are tied in the archive, but differ in the checkpoint", a.tensor->key,
         b.tensor->key);
}

/// Plays the copies, element by element, in the stretch of storage that `target` lies in.
std::optional<SavedTensor> assemble(const SavedTensor& target,
                                    const std::vector<LoadedTensor>& replacements) {
  const DType dtype = replacements[0].tensor->saved.dtype;
  const std::int64_t size = size_of(dtype), length = end_of(target) - target.offset;
  const auto storage = std::make_shared<std::vector<std::byte>>(length * size);
  std::vector<bool> is_set(length);
  for (const LoadedTensor& replacement : replacements) {
    if (replacement.old->dtype != target.dtype) {
      refuse("{:?} shares memory with a tensor of another type", replacement.tensor->key);
    }
    if (replacement.tensor->saved.dtype != dtype) refuse_untied(replacements[0], replacement);
    const std::byte* next = replacement.tensor->saved.storage.span.data();
    for_each_shared_place(*replacement.old, [&](std::int64_t place) {
      const std::byte* element = std::exchange(next, next + size);
      const std::int64_t index = place - target.offset;
      if (index < 0 || index >= length) return;
      std::byte* slot = storage->data() + index * size;
      if (is_set[index] && std::memcmp(slot, element, size) != 0) {
        refuse_untied(replacements[0], replacement);
      }
      std::memcpy(slot, element, size);
      is_set[index] = true;
    });
  }
  bool is_whole = true;
  for_each_shared_place(target,
                        [&](std::int64_t place) { is_whole &= is_set[place - target.offset]; });
  if (!is_whole) return std::nullopt;
  return SavedTensor{dtype, target.shape, target.strides, 0, {*storage, storage}};
}

}  // namespace

bool may_overlap(const SavedTensor& a, const SavedTensor& b) {
  if (a.storage.span.data() != b.storage.span.data() || is_empty(a) || is_empty(b)) return false;
  const std::int64_t a_size = size_of(a.dtype), b_size = size_of(b.dtype);
  return a.offset * a_size < end_of(b) * b_size && b.offset * b_size < end_of(a) * a_size;
}

bool have_equal_elements(const SavedTensor& a, const SavedTensor& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  // Equal storages spare the copies.
  if (have_one_layout(a, b) && a.storage.text() == b.storage.text()) return true;
  return to_dense(a).bytes == to_dense(b).bytes;
}

std::optional<SavedTensor> after_loading(const SavedTensor& target,
                                         const std::vector<LoadedTensor>& replacements) {
  if (replacements.empty()) return std::nullopt;
  const auto is_tied = [&](const LoadedTensor& other) {
    return have_one_layout(*other.old, target);
  };
  if (!std::ranges::all_of(replacements, is_tied)) return assemble(target, replacements);
  const LoadedTensor& first = replacements[0];
  for (const LoadedTensor& other : std::span(replacements).subspan(1)) {
    if (!have_equal_elements(first.tensor->saved, other.tensor->saved)) refuse_untied(first, other);
  }
  return first.tensor->saved;
}

}  // namespace ingot::compiler
