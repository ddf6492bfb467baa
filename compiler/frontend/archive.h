// Reads a torch.export archive into the Graph IR.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/model.h"

namespace ingot::compiler {

struct StoredName;

/// What the user says of tensors that have one name in several methods. Each is a name or a
/// pattern.
struct StateSharing {
  std::vector<std::string> shared, separate;
};

/// The graphs are as exported: they may still write in place. Throws UserError for a bad file.
/// `names`, if given, receives every name of a stored tensor, method by method.
std::unique_ptr<Model> read_archive(const std::filesystem::path& path,
                                    const StateSharing& sharing = {},
                                    std::vector<StoredName>* names = nullptr);

}  // namespace ingot::compiler
