// Reading and mapping a weights file, on each operating system.
#ifndef INGOT_SRC_OS_OPEN_FILE_H
#define INGOT_SRC_OS_OPEN_FILE_H

#include <ingot/memory.h>
#include <ingot/result.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "os/windows_api.h"

#if INGOT_HAS_OS && !defined(_WIN32)
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifndef __wasm__
#include <sys/mman.h>
#endif
#endif

namespace ingot::INGOT_ABI {

#if !INGOT_HAS_OS

inline Error system_error(const char* action, const char* path) {
  return Error::make(ErrorCode::kInvalidWeights,
                     "cannot %s %s: this build has no files, so embed the weights or borrow them",
                     action, path);
}

struct OpenFile {
  static constexpr bool kCanMap = false;

  static Error open(const char* path) { return system_error("open", path); }
  static bool is_regular() { return false; }
  static std::uint64_t bytes() { return 0; }
  static Index read(void* /*to*/, Index /*bytes*/, Index /*offset*/) { return -1; }
  static void* map() { return nullptr; }
  static void unmap(void* /*mapping*/, std::size_t /*bytes*/) {}
};

#elif defined(_WIN32)

inline Error system_error(const char* action, const char* path) {
  const DWORD code = GetLastError();
  wchar_t wide[128] = {};
  FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      nullptr, code, 0, wide, sizeof(wide) / sizeof(wide[0]), nullptr);
  char text[2 * sizeof(wide)] = {};
  WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof(text), nullptr, nullptr);
  return Error::make(ErrorCode::kInvalidWeights, "cannot %s %s: %s(error %lu)", action, path, text,
                     static_cast<unsigned long>(code));
}

/// Open until the end of its scope. A function that fails leaves the cause for system_error.
class OpenFile {
 public:
  static constexpr bool kCanMap = true;

  OpenFile() = default;
  ~OpenFile() {
    if (section_ != nullptr) CloseHandle(section_);
    if (handle_ != INVALID_HANDLE_VALUE) CloseHandle(handle_);
  }

  Error open(const char* path) {
    const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
    if (length == 0)
      return Error::make(ErrorCode::kInvalidWeights, "the path %s is not UTF-8", path);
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

  /// How many bytes it got, which is zero only at the end; negative after a failure.
  Index read(void* to, Index bytes, Index offset) const {
    OVERLAPPED place = {};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(std::int64_t{offset} >> 32);
    DWORD count = 0;
    if (ReadFile(handle_, to, static_cast<DWORD>(bytes), &count, &place) != 0) return count;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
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

inline Error system_error(const char* action, const char* path) {
  return Error::make(ErrorCode::kInvalidWeights, "cannot %s %s: %s", action, path,
                     std::strerror(errno));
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

  Index read(void* to, Index bytes, Index offset) const {
    while (true) {
      const Index count =
          pread(descriptor_, to, static_cast<std::size_t>(bytes), static_cast<off_t>(offset));
      if (count >= 0 || errno != EINTR) return count;
    }
  }

#ifdef __wasm__
  static constexpr bool kCanMap = false;
  static void* map() { return nullptr; }
  static void unmap(void* /*mapping*/, std::size_t /*bytes*/) {}
#else
  static constexpr bool kCanMap = true;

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
#endif

 private:
  int descriptor_ = -1;
  struct stat status_ = {};
};

#endif

}  // namespace ingot::INGOT_ABI

#endif
