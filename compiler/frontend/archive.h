// Reads a torch.export archive into the Graph IR.
#pragma once

#include <filesystem>
#include <memory>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// The graphs are as exported: they may still write in place. Throws UserError for a bad file.
std::unique_ptr<Model> read_archive(const std::filesystem::path& path);

}  // namespace ingot::compiler
