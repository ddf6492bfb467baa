// Alone in its file, so that the libraries of several versions of Ingot can each hold a copy.
#include <ingot/os/platform.h>
#include <ingot/program_file.h>

#if INGOT_HAS_OS && !defined(__wasm__)
#include <string>

#ifdef _WIN32
#include <windows.h>
#else
#include <stdlib.h>
#include <unistd.h>
#endif
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

namespace {

#ifdef _WIN32
constexpr char kSeparator = '\\';
constexpr int kLongestPath = 32768;

/// Without ".exe".
std::string program_path() {
  std::wstring wide(kLongestPath, L'\0');
  const int units = static_cast<int>(GetModuleFileNameW(nullptr, wide.data(), kLongestPath));
  std::string path(3 * units, '\0');
  path.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), units, path.data(), 3 * units, nullptr,
                                  nullptr));
  return path.substr(0, path.rfind('.'));
}

bool exists(const std::string& path) {
  std::wstring wide(kLongestPath, L'\0');
  return MultiByteToWideChar(CP_UTF8, 0, path.c_str(), -1, wide.data(), kLongestPath) > 0 &&
         GetFileAttributesW(wide.c_str()) != INVALID_FILE_ATTRIBUTES;
}
#else
constexpr char kSeparator = '/';
constexpr int kLongestPath = 4096;

std::string program_path() {
  std::string path(kLongestPath, '\0');
#ifdef __APPLE__
  // That path may be a link's.
  char started[kLongestPath];
  uint32_t room = kLongestPath;
  const bool is_found =
      _NSGetExecutablePath(started, &room) == 0 && realpath(started, path.data()) != nullptr;
  path.resize(is_found ? path.find('\0') : 0);
#else
  const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
  path.resize(length > 0 ? length : 0);
#endif
  return path;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }
#endif

}  // namespace

const char* ingot_program_file(const char* name) {
  const std::string program = program_path();
  const std::size_t last = program.rfind(kSeparator);
  if (last == std::string::npos || name == nullptr) return "";
  const std::string folder = program.substr(0, last + 1);
  const std::string shared =
      folder + ".." + kSeparator + "share" + program.substr(last) + kSeparator + name;
  thread_local std::string path;
  path = folder + name;
  if (!exists(path) && exists(shared)) path = shared;
  return path.c_str();
}
#else
const char* ingot_program_file(const char* /*name*/) { return ""; }
#endif
