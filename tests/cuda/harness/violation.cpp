#include "violation.h"

#include <dlfcn.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <string>

#include "control.h"
#include "threads.h"

namespace emulator {
namespace {

void print_message(const char* format, std::va_list arguments) {
  std::fflush(stdout);
  std::fputs("CUDA harness: ", stderr);
  std::vfprintf(stderr, format, arguments);
  std::fprintf(stderr, "%s\n", describe_running_thread().c_str());
}

void print_source_line(const void* code) {
  Dl_info symbol;
  link_map* module = nullptr;
  if (dladdr1(code, &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) return;
  std::array<char, 32> offset;
  std::snprintf(offset.data(), offset.size(), "%zx",
                reinterpret_cast<std::uintptr_t>(code) - module->l_addr);
  const std::string file = *module->l_name != 0 ? std::string(module->l_name)
                                                : "/proc/" + std::to_string(getpid()) + "/exe";
  const char* words[] = {"addr2line", "-Cfips", "-e", file.c_str(), offset.data(), nullptr};
  dup2(STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  if (posix_spawnp(&child, words[0], nullptr, nullptr, const_cast<char**>(words), environ) == 0) {
    waitpid(child, nullptr, 0);
  }
}

}  // namespace

void violation(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  print_message(format, arguments);
  va_end(arguments);
  _exit(kViolationStatus);
}

void violation_at(const void* code, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  print_message(format, arguments);
  va_end(arguments);
  print_source_line(code);
  _exit(kViolationStatus);
}

}  // namespace emulator
