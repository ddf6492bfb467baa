// Maps a weights file and checks that it belongs to the code that asks for it.
#include <ingot/cpu/isa.h>
#include <ingot/memory.h>
#include <ingot/weights.h>
#include <ingot/weights_format.h>

#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <utility>

#include "windows_api.h"

#ifndef _WIN32
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace ingot::INGOT_ABI {
namespace {

constexpr ErrorCode kCode = ErrorCode::kInvalidWeights;

/// As much of a file as `check` looks at, with zeros past its end.
struct FileStart {
  WeightsHeader header;
  char table[24];
};

#ifdef _WIN32

Error system_error(const char* action, const char* path) {
  const DWORD code = GetLastError();
  wchar_t wide[128] = {};
  FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      nullptr, code, 0, wide, sizeof(wide) / sizeof(wide[0]), nullptr);
  char text[2 * sizeof(wide)] = {};
  WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof(text), nullptr, nullptr);
  return Error::make(kCode, "cannot %s %s: %s(error %lu)", action, path, text, code);
}

/// Open until the end of its scope. A function that fails leaves the cause for system_error.
class OpenFile {
 public:
  OpenFile() = default;
  ~OpenFile() {
    if (section_ != nullptr) CloseHandle(section_);
    if (handle_ != INVALID_HANDLE_VALUE) CloseHandle(handle_);
  }

  Error open(const char* path) {
    const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
    if (length == 0) return Error::make(kCode, "the path %s is not UTF-8", path);
    const Allocation room(length * Index{sizeof(wchar_t)});
    auto* wide_path = reinterpret_cast<wchar_t*>(room.data());
    if (wide_path == nullptr) return Error::make(ErrorCode::kOutOfMemory, "out of memory");
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide_path, length);
    // Others may rename the file, to make way for a new one. The last flag lets a folder open.
    handle_ = CreateFileW(wide_path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                          OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
    if (handle_ == INVALID_HANDLE_VALUE) return system_error("open", path);
    if (GetFileType(handle_) != FILE_TYPE_DISK) return {};
    if (!GetFileInformationByHandle(handle_, &status_)) return system_error("open", path);
    is_regular_ = (status_.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
    return {};
  }

  bool is_regular() const { return is_regular_; }
  std::uint64_t bytes() const {
    return std::uint64_t{status_.nFileSizeHigh} << 32 | status_.nFileSizeLow;
  }

  bool read(FileStart& start) const {
    DWORD count = 0;
    return ReadFile(handle_, &start, sizeof(start), &count, nullptr) != 0;
  }

  void* map() {
    section_ = CreateFileMappingW(handle_, nullptr, PAGE_READONLY, 0, 0, nullptr);
    return section_ == nullptr ? nullptr : MapViewOfFile(section_, FILE_MAP_READ, 0, 0, 0);
  }

  static void unmap(void* mapping, std::size_t /*bytes*/) { UnmapViewOfFile(mapping); }

 private:
  HANDLE handle_ = INVALID_HANDLE_VALUE;
  HANDLE section_ = nullptr;
  BY_HANDLE_FILE_INFORMATION status_ = {};
  bool is_regular_ = false;
};

#else

Error system_error(const char* action, const char* path) {
  return Error::make(kCode, "cannot %s %s: %s", action, path, std::strerror(errno));
}

/// The same for POSIX.
class OpenFile {
 public:
  OpenFile() = default;
  ~OpenFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Error open(const char* path) {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    descriptor_ = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) return system_error("open", path);
    return {};
  }

  bool is_regular() const { return S_ISREG(status_.st_mode); }
  std::uint64_t bytes() const { return static_cast<std::uint64_t>(status_.st_size); }

  bool read(FileStart& start) const { return ::read(descriptor_, &start, sizeof(start)) >= 0; }

  void* map() const {
    int flags = MAP_PRIVATE;
#ifdef MAP_POPULATE
    // One pass over the page tables is cheaper than a fault for each page, and spares the first
    // call.
    flags |= MAP_POPULATE;
#endif
    void* mapping = mmap(nullptr, bytes(), PROT_READ, flags, descriptor_, 0);
    return mapping == MAP_FAILED ? nullptr : mapping;
  }

  static void unmap(void* mapping, std::size_t bytes) { munmap(mapping, bytes); }

 private:
  int descriptor_ = -1;
  struct stat status_ = {};
};

#endif

Error check_precision(const char* name, const FileStart& start, const char* needed) {
  constexpr std::size_t kLabelBytes = sizeof(kWeightsPrecisionLabel) - 1;
  char found[sizeof(start.table) - kLabelBytes + 1] = {};
  if (std::memcmp(start.table, kWeightsPrecisionLabel, kLabelBytes) == 0) {
    std::memcpy(found, start.table + kLabelBytes, sizeof(found) - 1);
    found[std::strspn(found, "abcdefghijklmnopqrstuvwxyz0123456789")] = 0;
  }
  if (std::strcmp(found, needed) == 0) return {};
  const auto or_default = [](const char* precision) { return *precision ? precision : "archive"; };
  return Error::make(kCode, "%s is for --precision %s, but this code is for --precision %s", name,
                     or_default(found), or_default(needed));
}

/// `bytes` is the size of the file.
Error check(const char* name, const FileStart& start, std::uint64_t bytes, WeightsLayout layout) {
  const WeightsHeader& header = start.header;
  if (bytes == 0) return Error::make(kCode, "%s is empty", name);
  if (std::memcmp(header.magic, kWeightsMagic, sizeof(kWeightsMagic)) != 0) {
    return Error::make(kCode, "%s is not an Ingot weights file", name);
  }
  if (bytes < sizeof(header)) return Error::make(kCode, "%s is truncated within its header", name);
  if (header.version != kWeightsVersion) {
    return Error::make(kCode, "%s has format version %" PRIu32 ", but this code reads %" PRIu32,
                       name, header.version, kWeightsVersion);
  }
  if (header.layout_hash != layout.hash) {
    if (Error error = check_precision(name, start, layout.precision)) return error;
    return Error::make(kCode,
                       "%s is for another model or other compile options: its layout is "
                       "%016" PRIx64 ", but this code needs %016" PRIx64,
                       name, header.layout_hash, layout.hash);
  }
  if (bytes != header.file_bytes) {
    return Error::make(kCode, "%s is %s: it has %" PRIu64 " bytes, but should have %" PRIu64, name,
                       bytes < header.file_bytes ? "truncated" : "too long", bytes,
                       header.file_bytes);
  }
  if (header.data_offset == 0 || header.data_offset > bytes ||
      header.data_offset % kWeightsPageBytes != 0) {
    return Error::make(kCode, "%s has a damaged header", name);
  }
  return {};
}

/// The last step of loading, for `contents` whose header has passed `check`.
Error admit(const char* name, const WeightsHeader& header, const void* contents,
            WeightsLayout layout) {
  const void* data = static_cast<const std::byte*>(contents) + header.data_offset;
  const Index omitted = layout.optional_bytes > 0 ? omitted_bytes_of(data) : 0;
  if (omitted < 0 || omitted > layout.optional_bytes ||
      header.file_bytes - header.data_offset !=
          static_cast<std::uint64_t>(layout.data_bytes - omitted)) {
    return Error::make(kCode, "%s has a damaged header", name);
  }
  const std::uint64_t graph_hash = graph_hash_in(contents);
  if (graph_hash != 0 && layout.graph_hash != 0 && graph_hash != layout.graph_hash) {
    return Error::make(kCode,
                       "%s is for another model: it has the same tensors, but its graph is "
                       "%016" PRIx64 ", and this code's is %016" PRIx64,
                       name, graph_hash, layout.graph_hash);
  }
  // Every call needs weights, so none is left to detect the CPU, which takes a lock.
  best_isa();
  return {};
}

}  // namespace

WeightsFile::~WeightsFile() {
  if (mapping_ != nullptr) OpenFile::unmap(mapping_, mapped_bytes_);
}

void WeightsFile::swap(WeightsFile& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
}

Error WeightsFile::map(const char* path, WeightsLayout layout) {
  if (path == nullptr) return Error::make(kCode, "the path of the weights is null");
  OpenFile file;
  if (Error error = file.open(path)) return error;
  if (!file.is_regular()) return Error::make(kCode, "%s is not a regular file", path);

  FileStart start = {};
  if (!file.read(start)) return system_error("read", path);
  if (Error error = check(path, start, file.bytes(), layout)) return error;

  void* mapping = file.map();
  if (mapping == nullptr) return system_error("map", path);
  if (Error error = admit(path, start.header, mapping, layout)) {
    OpenFile::unmap(mapping, file.bytes());
    return error;
  }
  *this = WeightsFile();
  mapping_ = mapping;
  mapped_bytes_ = file.bytes();
  data_ = static_cast<const std::byte*>(mapping) + start.header.data_offset;
  return {};
}

Error WeightsFile::borrow(const void* contents, std::size_t bytes, WeightsLayout layout) {
  const char* name = "the weights buffer";
  if (contents == nullptr) return Error::make(kCode, "%s is null", name);
  FileStart start = {};
  std::memcpy(&start, contents, bytes < sizeof(start) ? bytes : sizeof(start));
  if (Error error = check(name, start, bytes, layout)) return error;
  if (!is_aligned(contents, kBlockAlignment)) {
    return Error::make(kCode, "%s is not aligned to %" PRId64 " bytes", name, kBlockAlignment);
  }
  if (Error error = admit(name, start.header, contents, layout)) return error;
  *this = WeightsFile();
  data_ = static_cast<const std::byte*>(contents) + start.header.data_offset;
  return {};
}

}  // namespace ingot::INGOT_ABI
