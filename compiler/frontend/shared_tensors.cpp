#include "compiler/frontend/shared_tensors.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "compiler/aten/schema.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/saved_tensor.h"

namespace ingot::compiler {
namespace {

bool is_set(const Node& node, std::string_view flag) {
  const Argument* value = node.find(flag);
  return value != nullptr && *value == Argument(boolean(true));
}

/// Errs towards yes: schemas leave out some aliases, as those of `dropout` and `type_as`.
bool may_alias(const Node& node, const Schema* schema) {
  if (schema == nullptr) return true;
  for (const char* part :
       {"dropout", "type_as", "_unsafe_", "atleast_", "broadcast_tensors", "meshgrid", "einsum",
        "cartesian_prod", "to_dense", "sum_to_size", "conj_physical"}) {
    if (node.op.find(part) != std::string::npos) return true;
  }
  return std::ranges::any_of(schema->returns, [](const Return& r) { return !r.alias_set.empty(); });
}

bool may_write(const Node& node, const Schema* schema, std::size_t argument) {
  if (schema == nullptr)
    return !node.op.starts_with("ingot.") && !node.op.starts_with("torchvision.");
  const Parameter& parameter = schema->parameters[argument];
  return parameter.is_written || (parameter.name.starts_with("running_") &&
                                  (is_set(node, "training") || is_set(node, "use_input_stats")));
}

/// Adds the values whose memory the method may write, among them all its state.
void collect_written(const Method& method, std::set<const Value*>& written) {
  for (const Mutation& mutation : method.mutations) written.insert(mutation.target);
  std::vector<const Node*> nodes;
  for_each_node(method.graph, [&](const Node& node) { nodes.push_back(&node); });
  std::ranges::reverse(nodes);
  for (const Node* node : nodes) {
    const Schema* schema = find_schema(node->op);
    const bool passes_on =
        may_alias(*node, schema) && std::ranges::any_of(node->results, [&](const Value* result) {
          return written.contains(result);
        });
    for (std::size_t i = 0; i < node->arguments.size(); ++i) {
      if (!passes_on && !may_write(*node, schema, i)) continue;
      for (const Value* operand : tensors_in(node->arguments[i].value)) written.insert(operand);
    }
  }
}

HostTensor elements_of(const StoredTensor& stored) {
  const Value& value = *stored.value;
  SavedTensor saved{.dtype = value.type.dtype,
                    .offset = value.storage_offset.hint(),
                    .storage = {stored.storage}};
  for (const Sym size : value.type.shape) saved.shape.push_back(size.hint());
  for (const Sym stride : value.strides) saved.strides.push_back(stride.hint());
  return to_dense(saved);
}

bool are_equal(const StoredTensor& a, const StoredTensor& b) {
  // The layout decides what `reshape` and `as_strided` do.
  if (a.value->type != b.value->type || a.value->strides != b.value->strides ||
      a.value->storage_offset != b.value->storage_offset) {
    return false;
  }
  const HostTensor first = elements_of(a), second = elements_of(b);
  return first.bytes.empty() ||
         std::memcmp(first.bytes.data(), second.bytes.data(), first.bytes.size()) == 0;
}

using Replacements = std::map<const Value*, Value*>;

void replace(Value*& value, const Replacements& replacements) {
  if (const auto found = replacements.find(value); found != replacements.end())
    value = found->second;
}

void replace_in(Graph& graph, const Replacements& replacements) {
  for (Value*& input : graph.inputs) replace(input, replacements);
  for (Value*& output : graph.outputs) replace(output, replacements);
  for (Node* node : graph.nodes) {
    for_each_operand(*node, [&](Value*& operand) { replace(operand, replacements); });
    for (Graph* region : regions_of(*node)) replace_in(*region, replacements);
  }
}

class Sharer {
 public:
  Sharer(Model& model, const std::vector<std::string>& shared_state)
      : model_(model), shared_state_(shared_state) {
    for (const Method& method : model.methods) {
      collect_written(method, written_);
      for (const Value* input : method.graph.inputs) owners_[input] = &method;
    }
    // A write may also reach whatever else lies in that storage.
    std::set<std::pair<const Method*, const std::byte*>> storages;
    for (const auto& [value, storage, owner] : model.tensors) {
      if (written_.contains(value) && !storage.empty())
        storages.emplace(owners_.at(value), storage.data());
    }
    for (const auto& [value, storage, owner] : model.tensors) {
      if (storages.contains({owners_.at(value), storage.data()})) written_.insert(value);
    }
  }

  Replacements run() {
    std::map<std::string, std::vector<const StoredTensor*>> namesakes;
    for (const StoredTensor& tensor : model_.tensors)
      namesakes[tensor.value->name].push_back(&tensor);
    for (const std::string& name : shared_state_) {
      if (namesakes[name].size() < 2)
        refuse("cannot share {}: no two methods use a tensor of that name", name);
    }
    for (const auto& [name, tensors] : namesakes) {
      if (tensors.size() > 1) merge(name, tensors);
    }
    std::erase_if(model_.tensors,
                  [this](auto& tensor) { return replacements_.contains(tensor.value); });
    for (Method& method : model_.methods) {
      replace_in(method.graph, replacements_);
      for (Mutation& mutation : method.mutations) {
        replace(mutation.target, replacements_);
        replace(mutation.final_value, replacements_);
      }
    }
    return replacements_;
  }

 private:
  void merge(const std::string& name, const std::vector<const StoredTensor*>& tensors) {
    const bool is_shared = std::ranges::count(shared_state_, name) > 0;
    std::vector<const StoredTensor*> kept;
    bool looks_shared = false;
    for (const StoredTensor* tensor : tensors) {
      const auto twin = std::ranges::find_if(kept, [&](const StoredTensor* earlier) {
        if (owners_.at(earlier->value) == owners_.at(tensor->value)) return false;
        if (!are_equal(*earlier, *tensor)) return false;
        const bool is_state = written_.contains(earlier->value) || written_.contains(tensor->value);
        looks_shared |= is_state;
        return is_shared || !is_state;
      });
      if (twin == kept.end()) {
        kept.push_back(tensor);
      } else {
        replacements_[tensor->value] = (*twin)->value;
      }
    }
    if (kept.size() == 1) return;
    if (is_shared)
      refuse("cannot share {}: its type or initial value differs between methods", name);
    if (looks_shared) {
      model_.warn(fmt::format(
          "{} is state, so each method has its own copy of it; to have one, give --share-state {}",
          name, name));
    }
    for (const StoredTensor* tensor : kept)
      tensor->value->name = owners_.at(tensor->value)->name + "." + name;
  }

  Model& model_;
  const std::vector<std::string>& shared_state_;
  std::set<const Value*> written_;
  std::map<const Value*, const Method*> owners_;
  Replacements replacements_;
};

}  // namespace

Replacements share_stored_tensors(Model& model, const std::vector<std::string>& shared_state) {
  if (model.methods.size() == 1 && shared_state.empty()) return {};
  return Sharer(model, shared_state).run();
}

}  // namespace ingot::compiler
