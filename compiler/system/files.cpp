#include "compiler/system/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <random>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view action, const fs::path& path, int code = errno) {
  throw UserError(fmt::format("cannot {} {}: {}", action, path.string(), std::strerror(code)));
}

fs::path create_beside(const fs::path& neighbor) {
  fs::path path = neighbor;
  path.replace_filename(
      fmt::format(".{}.{:08x}", neighbor.filename().string(), std::random_device()()));
  // Unlike mkstemp, this leaves the permissions to the umask, as a file that is kept needs.
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail("write", neighbor);
  close(descriptor);
  return path;
}

}  // namespace

std::string read_file(const fs::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) fail("read", path);
  std::string contents;
  std::array<char, 1 << 16> piece;
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    contents.append(piece.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail("read", path);
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  OutputFile file(path);
  file.write(contents);
  file.close();
}

void require_replaceable(const fs::path& path, const std::vector<fs::path>& inputs) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error))
    throw UserError(fmt::format("cannot write {}: it is not a regular file", path.string()));
  for (const fs::path& input : inputs) {
    if (fs::equivalent(path, input, error))
      throw UserError(fmt::format("cannot write {}: it is an input", path.string()));
  }
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("make the folder", path, error.value());
}

OutputFile::OutputFile(fs::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbe"), std::fclose) {
  if (!file_) fail("write", path_);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) fail("write", path_);
}

void OutputFile::close() {
  if (std::fclose(file_.release()) != 0) fail("write", path_);
}

TemporaryFile::TemporaryFile(const fs::path& neighbor)
    : path_(create_beside(neighbor)), removal_(path_.c_str()) {}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

const fs::path& FileReplacement::add(const fs::path& destination) {
  std::error_code error;
  if (fs::is_directory(destination, error))
    throw UserError(fmt::format("cannot write {}: it is a folder", destination.string()));
  return files_.try_emplace(destination, destination).first->second.path();
}

void FileReplacement::flush_to_disk() const {
  for (const auto& [destination, file] : files_) {
    const int descriptor = open(file.path().c_str(), O_WRONLY | O_CLOEXEC);
    const int cause = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
    if (descriptor >= 0) close(descriptor);
    if (cause != 0) fail("write", destination, cause);
  }
}

void FileReplacement::commit() {
  // Two processes must not leave a mixture of their files.
  std::optional<FolderLock> lock;
  if (files_.size() > 1) lock.emplace(fs::absolute(files_.begin()->first).parent_path());
  const InterruptDelay delay;
  for (const auto& [destination, file] : files_) {
    if (std::rename(file.path().c_str(), destination.c_str()) != 0) fail("write", destination);
  }
}

FolderLock::FolderLock(const fs::path& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
  flock(descriptor_, LOCK_EX);
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace ingot::compiler
