// Reading and writing files. Each failure is a UserError that names the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/system/signals.h"

namespace ingot::compiler {

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view contents);
/// Refuses a `path` that a new file must not take the name of: a device, or one of `inputs`.
void require_replaceable(const std::filesystem::path& path,
                         const std::vector<std::filesystem::path>& inputs);
void make_folder(const std::filesystem::path& path);

/// A file that is written from its start to its end.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Only this reports a failure to write the last bytes.
  void close();

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// A new, empty file that is removed in the end, even if a signal ends the process.
class TemporaryFile {
 public:
  /// The file is hidden, in the same folder as `neighbor`, and named after it.
  explicit TemporaryFile(const std::filesystem::path& neighbor);
  ~TemporaryFile();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  RemovalOnSignal removal_;
};

/// New files in one folder, which take the place of their destinations only once all are complete.
/// A process that has an old file open or mapped keeps it.
class FileReplacement {
 public:
  /// Where to write the file's new contents.
  const std::filesystem::path& add(const std::filesystem::path& destination);
  /// Without this, a power cut after `commit` may leave files of the right length but no data.
  void flush_to_disk() const;
  void commit();

 private:
  std::map<std::filesystem::path, TemporaryFile> files_;
};

/// Waits until no other process holds the folder.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace ingot::compiler
