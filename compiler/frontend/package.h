// The container around exported programs, in each of its three generations.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/exported.h"
#include "compiler/frontend/saved_tensor.h"
#include "compiler/frontend/zip_file.h"

namespace ingot::compiler {

/// The parameters, buffers and constants of one model.
class TensorStore {
 public:
  TensorStore(ZipFile& zip, const std::vector<std::string>& pickles,
              const std::vector<std::string>& folders, const std::string& model);

  /// Tensors that shared a storage when they were saved share their memory.
  SavedTensor load(const std::string& name);
  /// The same text for two names if the archive shows, without loading them, that they are tied.
  std::string identity_of(const std::string& name) const;

 private:
  ZipFile& zip_;
  std::vector<std::unique_ptr<TorchSaveFile>> pickles_;
  std::map<std::string, exported::Payload> payloads_;
};

class Package {
 public:
  /// Refuses any other kind of file, saying what it is.
  explicit Package(const std::filesystem::path& path);

  const std::vector<std::string>& models() const { return models_; }
  /// What the Method made from `model` is called.
  std::string method_name(const std::string& model) const;
  exported::Program program(const std::string& model);
  TensorStore tensors(const std::string& model);
  /// Empty unless Ingot's Python package has saved the archive.
  exported::Addresses addresses();
  /// Only `ingot.export` leaves these.
  exported::SizeNames size_names();
  /// A torch.save file, or no bytes.
  Bytes sample_inputs(const std::string& model);

 private:
  ZipFile zip_;
  bool is_flat_;  ///< PyTorch 2.6 and 2.7.
  std::vector<std::string> models_;
};

}  // namespace ingot::compiler
