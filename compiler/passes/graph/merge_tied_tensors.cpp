// PyTorch saves each method's tensors apart, and does not record which were one. Matrices of some
// size are not equal by chance, unless they are filled with one value.
#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "compiler/ir/replacements.h"
#include "compiler/passes/graph/graph_passes.h"

namespace ingot::compiler {
namespace {

using Bytes = std::span<const std::byte>;

/// Empty unless the tensor is such a matrix.
Bytes telling_bytes(const StoredTensor& tensor) {
  constexpr std::int64_t kMinElements = 4096;
  const Value& value = *tensor.value;
  const std::int64_t count = element_count(value.type.shape).hint(),
                     size = size_of(value.type.dtype);
  if (value.type.shape.size() < 2 || count < kMinElements ||
      value.strides != row_major_strides(value.type.shape))
    return {};
  const Bytes bytes = tensor.storage.subspan(value.storage_offset.hint() * size, count * size);
  const bool is_uniform = std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) == 0;
  return is_uniform ? Bytes() : bytes;
}

}  // namespace

void merge_tied_tensors(Model& model) {
  if (model.methods.size() < 2) return;
  std::map<const Value*, std::set<const Method*>> users;
  for (const Method& method : model.methods) {
    for (const Value* input : method.graph.inputs) users[input].insert(&method);
  }
  std::vector<std::pair<Value*, Bytes>> kept;
  for (const StoredTensor& tensor : model.tensors) {
    const Bytes bytes =
        std::ranges::count(model.state, tensor.value) > 0 ? Bytes() : telling_bytes(tensor);
    if (bytes.empty()) continue;
    const std::set<const Method*>& own = users[tensor.value];
    const auto twin = std::ranges::find_if(kept, [&](const auto& earlier) {
      // Within a method, the archive says what is tied.
      const auto uses_both = [&](const Method* method) { return own.contains(method); };
      return earlier.first->type == tensor.value->type &&
             std::ranges::none_of(users[earlier.first], uses_both) &&
             std::memcmp(earlier.second.data(), bytes.data(), bytes.size()) == 0;
    });
    if (twin == kept.end()) {
      kept.emplace_back(tensor.value, bytes);
      continue;
    }
    model.twins[tensor.value] = twin->first;
    users[twin->first].insert(own.begin(), own.end());
  }
  for (Method& method : model.methods) replace_values(method, model.twins);
}

}  // namespace ingot::compiler
