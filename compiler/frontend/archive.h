// Reads a torch.export archive into the Graph IR.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// The graphs are as exported: they may still write in place. Throws UserError for a bad file.
///
/// Several methods have one copy of each weight with the same name and bytes, but each has its own
/// state, apart from the tensors named in `shared_state`.
std::unique_ptr<Model> read_archive(const std::filesystem::path& path,
                                    const std::vector<std::string>& shared_state = {});

}  // namespace ingot::compiler
