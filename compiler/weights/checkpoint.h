// A state_dict in safetensors files, and which of its keys stands for which tensor of an archive.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/stored_names.h"

namespace ingot::compiler {

struct CheckpointTensor {
  std::string key;  ///< As in the file.
  SavedTensor saved;
};

/// By key, after renaming, and without what DataParallel and torch.compile put into keys.
using Checkpoint = std::map<std::string, CheckpointTensor>;

/// The file itself, or the safetensors files of a folder.
std::vector<std::filesystem::path> checkpoint_files(const std::filesystem::path& path);

/// Maps the files of each path. Each of `renames` is "OLD=NEW", and
/// replaces the first OLD in each key.
Checkpoint read_checkpoint(const std::vector<std::filesystem::path>& paths,
                           const std::vector<std::string>& renames);

/// For each of `names`, its tensor in the checkpoint, or null.
std::vector<const CheckpointTensor*> match_keys(const Checkpoint& checkpoint,
                                                const std::vector<StoredName>& names);

}  // namespace ingot::compiler
