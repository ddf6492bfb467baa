// Finds the state among the stored tensors, and checks that it can be given memory of its own.
#include "compiler/passes/graph/state.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <set>
#include <unordered_set>

#include "compiler/ir/error.h"
#include "compiler/operators/node_queries.h"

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

/// Neither guess would be safe: one module's buffer must be shared, and those of two must not.
void check_sharing_is_decided(const Model& model, const std::unordered_set<const Value*>& state) {
  std::set<std::string> names;
  for (const StoredTensor& tensor : model.tensors) {
    if (state.contains(tensor.value) && !tensor.ambiguous_name.empty())
      names.insert(tensor.ambiguous_name);
  }
  if (names.empty()) return;
  const std::string& first = *names.begin();
  throw UserError(fmt::format(
      "several methods have {0}, which is written, and an archive does not say whether that is one "
      "tensor; "
      "give --share-state {0} or --separate-state {0}{1}",
      first,
      names.size() == 1 ? ""
                        : fmt::format(", and likewise for {} (a * stands for any text)",
                                      fmt::join(std::next(names.begin()), names.end(), ", "))));
}

struct Occupied : Extent {
  const Value* value;
};

/// Each piece of state gets memory of its own, so a write must not be meant to show in another.
void check_state_is_unshared(const Model& model, const std::unordered_set<const Value*>& state) {
  std::unordered_set<const Value*> used;
  for (const Method& method : model.methods) {
    for (const auto& [value, users] : users_in(method)) used.insert(value);
  }
  std::vector<Occupied> extents;
  for (const StoredTensor& tensor : model.tensors) {
    if (element_count(tensor.value->type.shape) == 0) continue;
    if (used.contains(tensor.value) || state.contains(tensor.value)) {
      extents.push_back({tensor.extent(), tensor.value});
      for (const Extent& extent : tensor.other_extents) extents.push_back({extent, tensor.value});
    }
  }
  std::ranges::stable_sort(extents, std::less(), &Extent::begin);
  const Occupied* furthest = nullptr;
  for (const Occupied& extent : extents) {
    if (furthest != nullptr && extent.begin < furthest->end && extent.value != furthest->value &&
        (state.contains(extent.value) || state.contains(furthest->value))) {
      throw UserError(fmt::format(
          "{} and {} share memory, and the model writes to one of them; clone one before exporting",
          furthest->value->name, extent.value->name));
    }
    if (furthest == nullptr || furthest->end < extent.end) furthest = &extent;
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
  check_sharing_is_decided(model, targets);
  check_state_is_unshared(model, targets);
}

}  // namespace ingot::compiler
