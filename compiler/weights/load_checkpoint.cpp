#include "compiler/weights/load_checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/frontend/refuse.h"
#include "compiler/weights/safetensors.h"
#include "compiler/weights/shared_storage.h"

namespace ingot::compiler {
namespace {

/// Adds `value` and all that it is computed from.
void collect_sources(const Value* value, std::set<const Value*>& sources) {
  if (!sources.insert(value).second || value->producer == nullptr) return;
  for (const Value* operand : operands_of(*value->producer)) collect_sources(operand, sources);
}

void check_fit(const SavedTensor& old, const CheckpointTensor& tensor) {
  const SavedTensor& saved = tensor.saved;
  require_supported(tensor.key, saved);
  const bool converts = saved.dtype == old.dtype ||
                        (is_floating(saved.dtype) && is_floating(old.dtype)) ||
                        (is_complex(saved.dtype) && is_complex(old.dtype));
  if (converts && saved.shape == old.shape) return;
  refuse("{:?} is {}{} in the checkpoint, but {}{} in the archive", tensor.key,
         name_of(saved.dtype), saved.shape, name_of(old.dtype), old.shape);
}

/// Makes `stored` the operand of a node that yields its old value, in its old type. The weights
/// graph runs on demand, so only one converted tensor is in memory at a time.
void replace_contents(GraphStore& store, StoredTensor& stored, const SavedTensor& saved) {
  Value* old = stored.value;
  Value* value = store.make_value(old->name, {saved.dtype, old->type.shape});
  value->strides.assign(saved.strides.begin(), saved.strides.end());
  value->storage_offset = saved.offset;
  store.make_node("aten.alias.default", {{"self", value}}, {old}, {});
  stored = {value, saved.storage.span, saved.storage.owner};
}

/// The graph of a symmetric quantization does not read these.
bool is_idle_zero_point(const std::string& key, const SavedTensor& saved) {
  return key.ends_with(".weight.zero_point") && saved.unsupported_type.empty() &&
         std::ranges::all_of(to_dense(saved).bytes,
                             [](std::byte byte) { return byte == std::byte{}; });
}

class Loader {
 public:
  Loader(Model& model, const Plan& plan, const std::vector<StoredName>& names,
         const Checkpoint& checkpoint)
      : model_(model),
        names_(names),
        checkpoint_(checkpoint),
        matches_(match_keys(checkpoint, names)) {
    for (StoredName& name : names_) {
      if (model.twins.contains(name.value)) name.value = model.twins.at(name.value);
    }
    for (const Weight& weight : plan.program.weights) {
      collect_sources(weight.source, needed_);
      for (const Value* parameter : weight.parameters) collect_sources(parameter, needed_);
    }
  }

  std::vector<std::string> run() {
    for (std::size_t index = 0; index < names_.size(); ++index) {
      if (needed_.contains(names_[index].value)) resolve(index);
    }
    check_names();
    check_methods_agree();
    warn_of_stale_constants();
    for (StoredTensor& stored : model_.tensors) {
      if (stored.is_made || !needed_.contains(stored.value)) continue;
      if (!contents_.contains(stored.value)) {
        refuse("{:?} shares memory with a tensor of another type", stored.value->name);
      }
      replace_contents(model_.store, stored, contents_.at(stored.value).front().saved);
    }
    return kept_;
  }

 private:
  struct Contents {
    const StoredName* name;
    SavedTensor saved;
  };

  /// Of tensors that share memory, safetensors stores one. Any of them may be it.
  void resolve(std::size_t index) {
    const StoredName& name = names_[index];
    const SavedTensor& old = *name.saved;
    std::vector<LoadedTensor> replacements;
    bool is_expected = false;
    for (std::size_t other = 0; other < names_.size(); ++other) {
      const std::optional<SavedTensor>& relative = names_[other].saved;
      if (other != index && !(relative && may_overlap(old, *relative))) continue;
      is_expected |= names_[other].is_in_state_dict;
      if (matches_[other] == nullptr) continue;
      check_fit(*relative, *matches_[other]);
      replacements.push_back({&*relative, matches_[other]});
      read_.insert(matches_[other]);
    }
    if (matches_[index] != nullptr) check_unambiguous(name, *matches_[index]);
    const std::optional<SavedTensor> loaded = after_loading(old, replacements);
    if (!loaded) (is_expected || !replacements.empty() ? missing_ : kept_).push_back(name.name);
    contents_[name.value].push_back({&name, loaded.value_or(old)});
  }

  /// Methods from different modules may use one name for unrelated tensors.
  void check_unambiguous(const StoredName& name, const CheckpointTensor& tensor) {
    const StoredName& first = *first_readers_.emplace(&tensor, &name).first->second;
    if (first.value == name.value || have_equal_elements(*first.saved, *name.saved)) return;
    refuse(
        "{:?} is one tensor in the method {} and another in {}; start its keys with the methods' "
        "names and a dot",
        tensor.key, first.method, name.method);
  }

  void check_names() const {
    const std::set<const CheckpointTensor*> matched(matches_.begin(), matches_.end());
    std::vector<std::string> unknown, faults;
    for (const auto& [key, tensor] : checkpoint_) {
      // A frozen batch norm has no such counter, and only training reads it.
      const bool is_counter = ("." + key).ends_with(".num_batches_tracked");
      if (!matched.contains(&tensor) && !is_counter && !is_idle_zero_point(key, tensor.saved))
        unknown.push_back(tensor.key);
    }
    if (!missing_.empty()) faults.push_back("lacks " + list_names(missing_));
    if (!unknown.empty()) faults.push_back("has the unknown " + list_names(unknown));
    if (!faults.empty()) refuse("the checkpoint {}", fmt::join(faults, ", and "));
  }

  /// The code has one copy of what was equal in several methods.
  void check_methods_agree() const {
    for (const StoredTensor& stored : model_.tensors) {
      const auto found = contents_.find(stored.value);
      if (found == contents_.end()) continue;
      const Contents& first = found->second.front();
      for (const Contents& other : std::span(found->second).subspan(1)) {
        if (have_equal_elements(first.saved, other.saved)) continue;
        refuse("the methods {} and {} share {:?} in the archive, but not in the checkpoint{}",
               first.name->method, other.name->method, first.name->name,
               model_.twins.empty() ? "" : "; if the names differ, --no-folding keeps them apart");
      }
    }
  }

  /// Python may have computed a constant from a parameter before export, as a cache.
  void warn_of_stale_constants() {
    if (kept_.empty()) return;
    std::vector<std::string> unread;
    for (std::size_t index = 0; index < names_.size(); ++index) {
      const CheckpointTensor* tensor = matches_[index];
      if (tensor == nullptr || read_.contains(tensor) || !is_floating(tensor->saved.dtype))
        continue;
      const std::optional<SavedTensor>& old = names_[index].saved;
      if (!old || !have_equal_elements(*old, tensor->saved)) unread.push_back(tensor->key);
    }
    if (unread.empty()) return;
    model_.warnings.push_back(
        fmt::format("the checkpoint changes {}, which the graph does not read; if {} came from "
                    "there, export the retrained model instead",
                    list_names(unread), list_names(kept_)));
  }

  Model& model_;
  std::vector<StoredName> names_;
  const Checkpoint& checkpoint_;
  std::vector<const CheckpointTensor*> matches_;  ///< Parallel to `names_`.
  std::set<const Value*> needed_;
  std::set<const CheckpointTensor*> read_;
  std::map<const CheckpointTensor*, const StoredName*> first_readers_;
  /// What each method that uses a value expects of it.
  std::map<const Value*, std::vector<Contents>> contents_;
  std::vector<std::string> missing_, kept_;
};

}  // namespace

std::vector<std::string> load_checkpoint(Model& model, const Plan& plan,
                                         const std::vector<StoredName>& names,
                                         const Checkpoint& checkpoint) {
  return Loader(model, plan, names, checkpoint).run();
}

std::string list_names(std::vector<std::string> names) {
  constexpr std::size_t kNamesShown = 5;
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const std::size_t hidden = names.size() - std::min(names.size(), kNamesShown);
  names.resize(names.size() - hidden);
  return fmt::format("{:?}{}", fmt::join(names, ", "),
                     hidden == 0 ? "" : fmt::format(" and {} more", hidden));
}

}  // namespace ingot::compiler
