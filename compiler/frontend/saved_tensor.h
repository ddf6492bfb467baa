// Tensors as PyTorch saves them: a layout over a storage, in a raw file or in a torch.save file.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/pickle.h"
#include "compiler/frontend/zip_file.h"
#include "compiler/ir/host_tensor.h"

namespace ingot::compiler {

struct SavedTensor {
  DType dtype = DType::kFloat32;
  std::vector<std::int64_t> shape, strides;
  std::int64_t offset = 0;
  Bytes storage;
  /// The file's name for a type that Ingot lacks. Such a tensor stands as one without elements.
  std::string unsupported_type;
};

bool is_empty(const SavedTensor& tensor);
/// Refuses a tensor with elements outside its storage, calling it `name`.
void check_bounds(const SavedTensor& tensor, const std::string& name);
HostTensor to_dense(const SavedTensor& tensor);

/// Follows `path`, as in ".qdata", through the attributes of a pickled tensor subclass. Refuses one
/// that is not there, calling it `name`.
const Pickled& inner_tensor(const Pickled& tensor, std::string_view path, const std::string& name);

/// What torch.save writes: a zip of one pickle and the storages that it refers to.
class TorchSaveFile {
 public:
  explicit TorchSaveFile(Bytes bytes);

  const Pickled& root() const { return *root_; }
  /// Refuses anything but a plain tensor or parameter with data, calling it `name`.
  SavedTensor tensor(const Pickled& value, const std::string& name);

 private:
  ZipFile zip_;
  std::deque<Pickled> store_;
  const Pickled* root_;
};

}  // namespace ingot::compiler
