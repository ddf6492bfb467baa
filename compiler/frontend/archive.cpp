#include "compiler/frontend/archive.h"

#include "compiler/frontend/method.h"
#include "compiler/frontend/package.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/shared_tensors.h"
#include "compiler/frontend/stored_names.h"

namespace ingot::compiler {

std::unique_ptr<Model> read_archive(const std::filesystem::path& path, const StateSharing& sharing,
                                    std::vector<StoredName>* names) {
  return naming_file(path, [&] {
    Package package(path);
    auto model = std::make_unique<Model>();
    for (const std::string& name : package.models()) {
      const exported::Program program = package.program(name);
      TensorStore tensors = package.tensors(name);
      Method& method = model->methods.emplace_back(package.method_name(name));
      import_method(program, tensors, *model, method);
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
