// Zip files in memory, whose uncompressed entries are used where they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/bytes.h"

namespace ingot::compiler {

/// Throws UserError for whatever is damaged or missing.
class ZipFile {
 public:
  /// Its entries may come to kMaxCompression times its size, and `spare_bytes` more.
  explicit ZipFile(Bytes bytes, std::uint64_t spare_bytes = 0);
  ~ZipFile();

  /// Sorted, and counted from the folder that PyTorch wrote.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return indices_.contains(name); }
  /// Checked against its checksum and aligned for any element type. Each call gives the same
  /// memory.
  const Bytes& read(const std::string& name);
  /// The same for what will be parsed, which may have at most kMaxDocumentBytes.
  std::string_view read_document(const std::string& name);

 private:
  struct Source;

  Bytes extract(const std::string& name);

  std::unique_ptr<Source> source_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> indices_;
  std::map<std::string, Bytes> contents_;
};

}  // namespace ingot::compiler
