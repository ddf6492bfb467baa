// The safetensors format: a length, a JSON table, then the tensors' bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "compiler/frontend/saved_tensor.h"
#include "compiler/ir/host_tensor.h"

namespace ingot::compiler {

using NamedTensors = std::map<std::string, HostTensor>;

/// Throws UserError, naming the file, if it is anything but a whole safetensors file.
NamedTensors read_safetensors(const std::filesystem::path& path);
/// The same without copies. Each tensor is row-major, and fills its storage.
std::map<std::string, SavedTensor> map_safetensors(const std::filesystem::path& path);
/// That leaves a tensor of an unsupported type to be refused by whatever reads it.
void require_supported(const std::string& key, const SavedTensor& tensor);

/// The format has no complex128: such a tensor becomes float64, with a last dimension of 2.
void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace ingot::compiler
