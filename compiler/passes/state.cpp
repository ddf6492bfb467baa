// Finds the state among the stored tensors, and checks that it can be given memory of its own.
#include "compiler/passes/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/error.h"
#include "compiler/passes/node_queries.h"

namespace ingot::compiler {
namespace {

void mark_mutated_ports(Method& method) {
  std::unordered_set<const Value*> targets;
  for (const Mutation& mutation : method.mutations) targets.insert(mutation.target);
  auto input = method.graph.inputs.begin();
  for (Port& port : method.signature.inputs) {
    if (port.kind == Port::Kind::kTensor) port.is_mutated = targets.contains(*input++);
  }
}

/// The addresses from a stored tensor's first byte to just after its last.
struct Extent {
  const std::byte *begin, *end;
  const Value* value;
};

Extent extent_of(const StoredTensor& tensor) {
  const Value& value = *tensor.value;
  Sym span = 1;
  for (std::size_t dim = 0; dim < value.strides.size(); ++dim) {
    span += (value.type.shape[dim] - 1) * value.strides[dim];
  }
  const std::int64_t size = size_of(value.type.dtype);
  const std::byte* begin = tensor.storage.data() + *value.storage_offset.constant() * size;
  return {begin, begin + *span.constant() * size, &value};
}

/// Each piece of state gets memory of its own, so a write must not be meant to show in another.
void check_state_is_unshared(const Model& model, const std::unordered_set<const Value*>& state) {
  std::unordered_set<const Value*> used;
  for (const Method& method : model.methods) {
    for (const auto& [value, users] : users_in(method)) used.insert(value);
  }
  std::vector<Extent> extents;
  for (const StoredTensor& tensor : model.tensors) {
    if (element_count(tensor.value->type.shape) == 0) continue;
    if (used.contains(tensor.value) || state.contains(tensor.value)) {
      extents.push_back(extent_of(tensor));
    }
  }
  std::ranges::stable_sort(extents, std::less(), &Extent::begin);
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents) {
    if (furthest != nullptr && std::less()(extent.begin, furthest->end) &&
        (state.contains(extent.value) || state.contains(furthest->value))) {
      throw UserError(fmt::format(
          "{} and {} share memory, and the model writes to one of them; clone one before exporting",
          furthest->value->name, extent.value->name));
    }
    if (furthest == nullptr || std::less()(furthest->end, extent.end)) furthest = &extent;
  }
}

}  // namespace

void declare_state(Model& model) {
  std::unordered_set<const Value*> targets;
  for (Method& method : model.methods) {
    mark_mutated_ports(method);
    for (const Mutation& mutation : method.mutations) targets.insert(mutation.target);
  }
  model.state.clear();
  for (const StoredTensor& tensor : model.tensors) {
    if (targets.contains(tensor.value)) model.state.push_back(tensor.value);
  }
  check_state_is_unshared(model, targets);
}

}  // namespace ingot::compiler
