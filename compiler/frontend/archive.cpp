#include "compiler/frontend/archive.h"

#include <set>

#include "compiler/frontend/method.h"
#include "compiler/frontend/package.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/shared_tensors.h"
#include "compiler/frontend/stored_names.h"

namespace ingot::compiler {

namespace {

/// Whether one tensor is in two places of the sample inputs, or those cannot be read.
bool may_repeat_a_tensor(Package& package, const std::string& model) try {
  const TorchSaveFile samples(package.sample_inputs(model));
  std::set<const Pickled*> seen;
  for (std::vector pending{&samples.root()}; !pending.empty();) {
    const Pickled& value = *pending.back();
    pending.pop_back();
    const bool is_tensor = value.text.starts_with("torch._utils._rebuild");
    if (!seen.insert(&value).second) {
      if (is_tensor) return true;
    } else if (!is_tensor) {
      pending.insert(pending.end(), value.items.begin(), value.items.end());
      for (const auto& [key, entry] : value.entries) pending.push_back(entry);
    }
  }
  return false;
} catch (const UserError&) {
  return true;
}

void name_sizes(std::vector<Port>& inputs, const exported::SizeNames::mapped_type& names) {
  for (const auto& [input, dimension, name] : names) {
    if (input < 0 || input >= std::ssize(inputs) || dimension < 0 ||
        dimension >= std::ssize(inputs[input].type.shape))
      throw UserError("ingot_sizes.json names a dimension that no input has");
    inputs[input].size_names[dimension] = name;
  }
}

}  // namespace

std::unique_ptr<Model> read_archive(const std::filesystem::path& path, const StateSharing& sharing,
                                    std::vector<StoredName>* names) {
  return naming_file(path, [&] {
    Package package(path);
    auto model = std::make_unique<Model>();
    exported::SizeNames size_names = package.size_names();
    for (const std::string& name : package.models()) {
      const exported::Program program = package.program(name);
      TensorStore tensors = package.tensors(name);
      Method& method = model->methods.emplace_back(package.method_name(name));
      import_method(program, tensors, *model, method, may_repeat_a_tensor(package, name));
      name_sizes(method.signature.inputs, size_names[name]);
      if (names != nullptr) add_stored_names(program, tensors, method, *names);
    }
    const auto merged = share_stored_tensors(*model, sharing, package.addresses());
    if (names == nullptr) return model;
    for (StoredName& name : *names) {
      if (merged.contains(name.value)) name.value = merged.at(name.value);
    }
    return model;
  });
}

}  // namespace ingot::compiler
