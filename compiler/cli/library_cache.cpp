#include "compiler/cli/library_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <ingot/cpu/isa.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>
#include <iomanip>
#include <set>
#include <sstream>

#include "compiler/cli/configuration.h"
#include "compiler/cli/files.h"
#include "compiler/cli/process.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;
using Command = std::vector<std::string>;

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path cache_folder() {
  for (const auto& [variable, below] : {std::pair{"INGOT_CACHE", ""},
                                        {"XDG_CACHE_HOME", "ingot/models"},
                                        {"HOME", ".cache/ingot/models"}}) {
    const fs::path folder = environment_variable(variable);
    if (!folder.empty()) return fs::absolute(folder / below);
  }
  throw UserError("no folder to build in: set HOME or INGOT_CACHE");
}

/// CXX may be several words, as in "ccache g++ -g".
Command compiler_command() {
  Command command;
  std::istringstream words(environment_variable("CXX"));
  for (std::string word; words >> std::quoted(word);) command.push_back(word);
  if (command.empty()) command.emplace_back(kDefaultCompiler);
  return command;
}

std::string version_of(Command compiler) {
  compiler.emplace_back("--version");
  try {
    return run_process(std::move(compiler)).output;
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}; set CXX to a C++ compiler", error.what()));
  }
}

Command build_flags() {
  Command flags = {"-std=c++17", "-O2", "-pipe", "-fPIC", "-shared", "-pthread"};
  flags.insert(flags.end(), {"-fvisibility=hidden", "-Wl,--exclude-libs,ALL", "-Wl,--gc-sections"});
  // Only the chosen instruction set will run, and each of the others would take as long to build.
  for (const auto& [isa, macro] : {std::pair{Isa::kPortable, "INGOT_WITH_PORTABLE"},
                                   {Isa::kNeon, "INGOT_WITH_NEON"},
                                   {Isa::kAvx2, "INGOT_WITH_AVX2"},
                                   {Isa::kAvx512, "INGOT_WITH_AVX512"}}) {
    flags.push_back(fmt::format("-D{}={:d}", macro, isa == best_isa()));
  }
  return flags;
}

/// The support library that belongs to this executable, in a build tree or an installation.
struct SupportLibrary {
  fs::path prefix = fs::canonical("/proc/self/exe").parent_path().parent_path();
  fs::path include = prefix / "include";
  fs::path archive = prefix / "lib" / "libingot_runtime.a";
};

/// Tells apart whatever could build to different libraries.
class Fingerprint {
 public:
  void add(std::string_view text) { parts_ += fmt::format("{:x} ", hash_(text)); }

  void add(const Command& words) {
    for (const std::string& word : words) add(word);
  }

  void add(const SupportLibrary& support) {
    add(read_file(support.archive));
    const fs::recursive_directory_iterator headers(support.include / "ingot");
    for (const fs::path& path : std::set<fs::path>(begin(headers), end(headers))) {
      if (fs::is_regular_file(path)) add(read_file(path));
    }
  }

  std::string text() const { return fmt::format("{:016x}", hash_(parts_)); }

 private:
  std::hash<std::string_view> hash_;
  std::string parts_;
};

/// Waits until no other process holds the folder.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

 private:
  int descriptor_;
};

[[noreturn]] void report_failure(const std::string& output, const fs::path& log) {
  write_file(log, output);
  std::string first_error;
  std::istringstream lines(output);
  while (std::getline(lines, first_error) && first_error.find("error") == std::string::npos) {
  }
  throw UserError(fmt::format("the generated code did not build (see {}){}{}", log.string(),
                              first_error.empty() ? "" : ": ", first_error));
}

void build(Command command, const SupportLibrary& support, const GeneratedSource& source,
           const std::string& name, const fs::path& library) {
  const fs::path folder = library.parent_path();
  const fs::path model = folder / (name + ".cpp"), harness = folder / (name + ".harness.cpp");
  write_file(folder / (name + ".h"), source.header);
  write_file(model, source.source);
  write_file(harness, source.harness);

  TemporaryFile output(library);
  // As one translation unit, the two files pay once for the headers, which dominate a small model.
  command.insert(command.end(), {"-I", support.include, "-iquote", folder, "-include", model,
                                 harness, support.archive, "-o", output.path()});
  const ProcessResult result = run_process(std::move(command));
  if (!result.succeeded) report_failure(result.output, folder / "build.log");
  output.keep_as(library);
}

}  // namespace

fs::path cached_library(const GeneratedSource& source, const std::string& name,
                        const std::vector<std::string>& extra_flags) {
  const SupportLibrary support;
  Command command = compiler_command();
  Fingerprint fingerprint;
  fingerprint.add(version_of(command));
  for (const Command& flags : {build_flags(), extra_flags}) {
    command.insert(command.end(), flags.begin(), flags.end());
  }
  fingerprint.add(command);
  fingerprint.add(support);
  for (const auto* text : {&source.header, &source.source, &source.harness}) fingerprint.add(*text);

  const fs::path folder = cache_folder() / fmt::format("{}-{}", name, fingerprint.text());
  fs::path library = folder / "model.so";
  if (fs::exists(library)) return library;
  make_folder(folder);
  const FolderLock lock(folder);
  if (!fs::exists(library)) build(std::move(command), support, source, name, library);
  return library;
}

}  // namespace ingot::compiler
