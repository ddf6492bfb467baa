#include "compiler/weights/checkpoint.h"

#include <algorithm>
#include <set>
#include <span>
#include <string_view>

#include "compiler/frontend/refuse.h"
#include "compiler/weights/safetensors.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

constexpr auto kNowhere = std::string::npos;

/// torch.compile wraps a module, at any depth, in one whose child is called _orig_mod.
std::string without_compile_wrappers(const std::string& name) {
  constexpr std::string_view kWrapper = "._orig_mod";
  std::string path = "." + name;
  for (std::size_t at = 0; (at = path.find("._orig_mod.", at)) != kNowhere;) {
    path.erase(at, kWrapper.size());
  }
  return path.substr(1);
}

/// torchao saves the part `qdata` of `fc.weight` as "fc._weight_qdata".
std::string with_dotted_parts(std::string key) {
  constexpr std::string_view kFlattened = "._weight_";
  const std::size_t at = key.rfind(kFlattened);
  const bool is_last = at != kNowhere && key.rfind('.') == at;
  return is_last ? key.replace(at, kFlattened.size(), ".weight.") : key;
}

std::string renamed(std::string key, const std::vector<std::string>& renames) {
  for (const std::string_view rename : renames) {
    const std::string_view old = rename.substr(0, rename.find('='));
    const std::size_t at = key.find(old);
    if (at != kNowhere) key.replace(at, old.size(), rename.substr(old.size() + 1));
  }
  return with_dotted_parts(without_compile_wrappers(key));
}

/// DataParallel and DistributedDataParallel wrap the whole model.
Checkpoint without_parallel_wrappers(Checkpoint checkpoint) {
  constexpr std::string_view kWrapper = "module.";
  const auto is_wrapped = [&](const auto& entry) { return entry.first.starts_with(kWrapper); };
  if (checkpoint.empty() || !std::ranges::all_of(checkpoint, is_wrapped)) return checkpoint;
  Checkpoint unwrapped;
  for (auto& [key, tensor] : checkpoint) unwrapped[key.substr(kWrapper.size())] = std::move(tensor);
  return without_parallel_wrappers(std::move(unwrapped));
}

/// Finds the keys for the names of one method.
class MethodMatcher {
 public:
  MethodMatcher(const Checkpoint& checkpoint, std::span<const StoredName> names, bool has_siblings)
      : checkpoint_(checkpoint), qualifier_(has_siblings ? names[0].method + "." : "") {
    for (const StoredName& stored : names) {
      names_.push_back(with_dotted_parts(without_compile_wrappers(stored.name)));
      if (stored.is_in_state_dict) state_dict_.insert(names_.back());
    }
  }

  /// A model is often exported inside a wrapper, whose attribute then starts every name.
  std::vector<const CheckpointTensor*> match() const {
    std::vector<const CheckpointTensor*> best = match_within("");
    if (state_dict_.empty()) return best;
    const std::string &first = *state_dict_.begin(), &last = *state_dict_.rbegin();
    for (std::size_t dot = first.find('.'); dot != kNowhere; dot = first.find('.', dot + 1)) {
      const std::string wrapper = first.substr(0, dot + 1);
      if (!last.starts_with(wrapper)) break;
      auto found = match_within(wrapper);
      if (std::ranges::count(found, nullptr) < std::ranges::count(best, nullptr)) {
        best = std::move(found);
      }
    }
    return best;
  }

 private:
  std::vector<const CheckpointTensor*> match_within(const std::string& wrapper) const {
    std::vector<const CheckpointTensor*> found;
    for (const std::string& name : names_) {
      found.push_back(name.starts_with(wrapper) ? find(wrapper, name.substr(wrapper.size()))
                                                : nullptr);
    }
    return found;
  }

  /// Where each method is a child of the saved module, its name starts the keys.
  const CheckpointTensor* find(const std::string& wrapper, const std::string& name) const {
    auto found = checkpoint_.find(qualifier_ + name);
    if (found == checkpoint_.end() || state_dict_.contains(wrapper + qualifier_ + name)) {
      found = checkpoint_.find(name);
    }
    return found == checkpoint_.end() ? nullptr : &found->second;
  }

  const Checkpoint& checkpoint_;
  std::string qualifier_;
  std::vector<std::string> names_;
  std::set<std::string> state_dict_;
};

}  // namespace

std::vector<fs::path> checkpoint_files(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path)) {
    const bool is_hidden = file.filename().string().starts_with('.');
    if (file.extension() == ".safetensors" && !is_hidden) files.push_back(file);
  }
  if (files.empty()) refuse("{} holds no .safetensors file", path.string());
  std::ranges::sort(files);
  return files;
}

Checkpoint read_checkpoint(const std::vector<fs::path>& paths,
                           const std::vector<std::string>& renames) {
  Checkpoint checkpoint;
  for (const fs::path& path : paths) {
    for (const fs::path& file : checkpoint_files(path)) {
      for (auto& [key, saved] : map_safetensors(file)) {
        const auto [entry, is_new] =
            checkpoint.try_emplace(renamed(key, renames), key, std::move(saved));
        if (!is_new) refuse("{}: the checkpoint has {:?} twice", file.string(), entry->first);
      }
    }
  }
  return without_parallel_wrappers(std::move(checkpoint));
}

std::vector<const CheckpointTensor*> match_keys(const Checkpoint& checkpoint,
                                                const std::vector<StoredName>& names) {
  std::vector<const CheckpointTensor*> matches;
  for (auto first = names.begin(); first != names.end();) {
    const auto last = std::find_if(
        first, names.end(), [&](const StoredName& name) { return name.method != first->method; });
    const bool has_siblings = last - first < std::ssize(names);
    const auto found = MethodMatcher(checkpoint, {first, last}, has_siblings).match();
    matches.insert(matches.end(), found.begin(), found.end());
    first = last;
  }
  return matches;
}

}  // namespace ingot::compiler
