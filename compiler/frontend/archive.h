// Reads a torch.export archive into the Graph IR.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/model.h"

namespace ingot::compiler {

struct StoredName;

/// The graphs are as exported: they may still write in place. Throws UserError for a bad file.
///
/// Several methods have one copy of each weight with the same name and bytes, but each has its own
/// state, apart from the tensors named in `shared_state`. `names`, if given, receives every name of
/// a stored tensor, method by method.
std::unique_ptr<Model> read_archive(const std::filesystem::path& path,
                                    const std::vector<std::string>& shared_state = {},
                                    std::vector<StoredName>* names = nullptr);

}  // namespace ingot::compiler
