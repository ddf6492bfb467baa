#include "compiler/frontend/shared_tensors.h"

#include <fnmatch.h>
#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "compiler/frontend/refuse.h"
#include "compiler/frontend/saved_tensor.h"
#include "compiler/ir/replacements.h"

namespace ingot::compiler {
namespace {

bool matches(const std::string& pattern, const std::string& name) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

bool is_listed(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& pattern) { return matches(pattern, name); });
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

using StoredTensors = std::vector<StoredTensor*>;

class Sharer {
 public:
  Sharer(Model& model, const StateSharing& sharing, const exported::Addresses& addresses)
      : model_(model), sharing_(sharing) {
    for (const Method& method : model.methods) {
      for (const Value* input : method.graph.inputs) owners_[input] = &method;
    }
    for (StoredTensor& tensor : model.tensors) {
      const std::string& name = tensor.value->name;
      namesakes_[name].push_back(&tensor);
      const auto of_method = addresses.find(owners_.at(tensor.value)->name);
      if (of_method == addresses.end() || !of_method->second.contains(name)) continue;
      located_.insert(&tensor);
      const auto [begin, end] = of_method->second.at(name);
      if (begin < 0 || end <= begin || is_listed(sharing.separate, name)) continue;
      // Mirrored, so that they cannot be taken for addresses of this process.
      tensor.other_extents.push_back({-end, -begin});
      neighbors_[{begin, end}].push_back(&tensor);
    }
  }

  Replacements run() {
    require_namesakes("share", sharing_.shared);
    require_namesakes("separate", sharing_.separate);
    for (const auto& [extent, tensors] : neighbors_) merge_equal(tensors);
    for (auto& [name, tensors] : namesakes_) {
      std::erase_if(tensors, [&](const StoredTensor* tensor) {
        return replacements_.contains(tensor->value);
      });
      if (tensors.size() > 1) settle(name, tensors);
    }
    for (auto& [merged, kept] : replacements_) {
      while (replacements_.contains(kept)) kept = replacements_.at(kept);
    }

    std::erase_if(model_.tensors,
                  [this](auto& tensor) { return replacements_.contains(tensor.value); });
    for (Method& method : model_.methods) replace_values(method, replacements_);
    return replacements_;
  }

 private:
  void require_namesakes(std::string_view verb, const std::vector<std::string>& patterns) const {
    for (const std::string& pattern : patterns) {
      const auto is_meant = [&](const auto& entry) {
        return entry.second.size() > 1 && matches(pattern, entry.first);
      };
      if (std::ranges::none_of(namesakes_, is_meant))
        refuse("cannot {} {}: no two methods use a tensor of that name", verb, pattern);
    }
  }

  /// Returns those that are left.
  StoredTensors merge_equal(const StoredTensors& tensors) {
    StoredTensors kept;
    for (StoredTensor* tensor : tensors) {
      const auto twin = std::ranges::find_if(kept, [&](const StoredTensor* earlier) {
        return owners_.at(earlier->value) != owners_.at(tensor->value) &&
               are_equal(*earlier, *tensor);
      });
      if (twin == kept.end()) {
        kept.push_back(tensor);
        continue;
      }
      replacements_[tensor->value] = (*twin)->value;
      std::vector<Extent>& extents = (*twin)->other_extents;
      extents.push_back(tensor->extent());
      extents.insert(extents.end(), tensor->other_extents.begin(), tensor->other_extents.end());
    }
    return kept;
  }

  void settle(const std::string& name, const StoredTensors& tensors) {
    const bool is_shared = is_listed(sharing_.shared, name),
               is_separate = is_listed(sharing_.separate, name);
    if (is_shared && is_separate) refuse("cannot both share and separate {}", name);
    const bool is_known = is_separate || std::ranges::all_of(tensors, [&](auto* tensor) {
                            return located_.contains(tensor);
                          });
    const StoredTensors kept = is_shared || !is_known ? merge_equal(tensors) : tensors;
    if (kept.size() > 1 && std::ranges::count(sharing_.shared, name) > 0)
      refuse("cannot share {}: its type or initial value differs between methods", name);

    const bool is_decided = is_known || (is_shared && kept.size() == 1);
    for (StoredTensor* tensor : kept) {
      const auto is_like = [&](const StoredTensor* other) {
        return other != tensor && other->value->type == tensor->value->type;
      };
      if (!is_decided && std::ranges::any_of(tensors, is_like)) tensor->ambiguous_name = name;
      if (kept.size() > 1) tensor->value->name = owners_.at(tensor->value)->name + "." + name;
    }
  }

  Model& model_;
  const StateSharing& sharing_;
  std::map<const Value*, const Method*> owners_;
  std::map<std::string, StoredTensors> namesakes_;
  /// Those whose addresses are known, and those of them that had the same.
  std::set<const StoredTensor*> located_;
  std::map<std::pair<std::int64_t, std::int64_t>, StoredTensors> neighbors_;
  Replacements replacements_;
};

}  // namespace

Replacements share_stored_tensors(Model& model, const StateSharing& sharing,
                                  const exported::Addresses& addresses) {
  if (model.methods.size() == 1 && sharing.shared.empty() && sharing.separate.empty()) return {};
  return Sharer(model, sharing, addresses).run();
}

}  // namespace ingot::compiler
