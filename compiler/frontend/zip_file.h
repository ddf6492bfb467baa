// Zip files in memory, whose uncompressed entries are used where they lie.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::compiler {

struct Bytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;

  std::string_view text() const {
    return {reinterpret_cast<const char*>(span.data()), span.size()};
  }
};

Bytes map_file(const std::filesystem::path& path);

/// Throws UserError for whatever is damaged or missing.
class ZipFile {
 public:
  explicit ZipFile(Bytes bytes);
  ~ZipFile();

  /// In the file's order, and without the folder that holds them all, if there is one.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return indices_.contains(name); }
  /// Checked against its checksum and aligned for any element type. Each call gives the same
  /// memory.
  const Bytes& read(const std::string& name);

 private:
  struct Source;

  Bytes extract(const std::string& name);

  std::unique_ptr<Source> source_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> indices_;
  std::map<std::string, Bytes> contents_;
};

}  // namespace ingot::compiler
