#include "compiler/host/library_cache.h"

#include <fmt/format.h>
#include <ingot/cpu/isa.h>

#include <cstdlib>
#include <functional>
#include <set>
#include <sstream>

#include "codegen/text/instruction_sets.h"
#include "compiler/host/cache_limit.h"
#include "compiler/host/cuda_flags.h"
#include "compiler/host/nvcc.h"
#include "compiler/ir/error.h"
#include "compiler/system/configuration.h"
#include "compiler/system/files.h"
#include "compiler/system/process.h"
#include "compiler/system/progress.h"
#include "compiler/system/toolchain.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;
using Command = std::vector<std::string>;

void append(Command& command, const Command& words) {
  command.insert(command.end(), words.begin(), words.end());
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

std::string version_of(Command compiler, const char* remedy) {
  compiler.emplace_back("--version");
  try {
    return run_process(std::move(compiler)).output;
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}; {}", error.what(), remedy));
  }
}

/// What a precompiled header and the source that uses it must agree on.
Command language_flags() {
  return {"-std=c++17", "-O2", "-pipe", "-fPIC", "-pthread", "-fvisibility=hidden"};
}

Command library_flags() {
  Command flags = {"-shared", "-Wl,--exclude-libs,ALL", "-Wl,--gc-sections"};
  // Only the chosen instruction set will run, and each of the others would take as long to build.
  for (const InstructionSet& set : kInstructionSets)
    flags.push_back(fmt::format("-DINGOT_WITH_{}={:d}", set.macro_name, set.isa == best_isa()));
  return flags;
}

/// How a target's source becomes a library.
struct Builder {
  Target::Language language;
  Command command;
  /// What else tells one compiler from another.
  std::string identity;
  Command library_flags;
  /// They come after the files.
  Command libraries;
};

Builder cpu_builder() {
  Command command = compiler_command();
  std::string version = version_of(command, "set CXX to a C++ compiler");
  append(command, language_flags());
  return {Target::Language::kCpp, command, version, library_flags(), {}};
}

/// The variables mean what they mean to CMake.
Builder cuda_builder(const std::string& source) {
  Command command = command_in("CUDACXX", "nvcc");
  const std::string version =
      version_of(command, "put the CUDA Toolkit's nvcc on PATH, or set CUDACXX to it");
  const std::string host_compiler = environment_variable("CUDAHOSTCXX");
  if (!host_compiler.empty()) command.push_back("-ccbin=" + host_compiler);
  append(command, nvcc_language_flags());
  append(command, nvcc_architecture_flags(environment_variable("CUDAARCHS")));
  const NvccPlans plans = ask_nvcc(command);
  return {Target::Language::kCuda, command, version + plans.architectures, plans.library_flags,
          cuda_libraries(source)};
}

/// The support library that belongs to this executable, in a build tree or an installation.
struct SupportLibrary {
  fs::path prefix = installation_prefix();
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

  /// Adds the archives and objects that the flags name, in full or by -l and -L.
  void add_linked_files(const Command& flags) {
    std::error_code too_long;
    for (const std::string& flag : flags) {
      if (fs::is_regular_file(flag, too_long)) add(read_file(flag));
      for (const std::string& folder : flags) {
        if (!flag.starts_with("-l") || !folder.starts_with("-L")) continue;
        const fs::path archive = fs::path(folder.substr(2)) / ("lib" + flag.substr(2) + ".a");
        if (fs::is_regular_file(archive, too_long)) add(read_file(archive));
      }
    }
  }

  std::string text() const { return fmt::format("{:016x}", hash_(parts_)); }

 private:
  std::hash<std::string_view> hash_;
  std::string parts_;
};

[[noreturn]] void report_failure(const std::string& output, const fs::path& log) {
  write_file(log, output);
  std::string first_error;
  std::istringstream lines(output);
  while (std::getline(lines, first_error) && first_error.find("error") == std::string::npos &&
         !first_error.starts_with("nvcc fatal")) {
  }
  throw UserError(fmt::format("the generated code did not build (see {}){}{}", log.string(),
                              first_error.empty() ? "" : ": ", first_error));
}

/// Runs a command that lacks only its output. `product` is never seen half written.
void produce(Command command, const fs::path& product) {
  FileReplacement output;
  append(command, {"-o", output.add(product)});
  const ProcessResult result = run_process(std::move(command));
  if (!result.succeeded) report_failure(result.output, product.parent_path() / "build.log");
  output.commit();
}

/// Calls `make` unless the file exists, or another process makes it meanwhile.
void make_once(const fs::path& file, const std::function<void()>& make) {
  mark_as_used(file.parent_path());
  if (fs::exists(file)) return;
  const ProgressLine progress("building the generated code");
  make_folder(file.parent_path());
  const FolderLock lock(file.parent_path());
  if (!fs::exists(file)) make();
  trim_cache(cache_folder());
}

/// A header of libtorch's declarations. Given to `-include`, GCC and Clang load the precompiled
/// form that lies beside it.
fs::path precompiled_libtorch(Command compiler, Fingerprint fingerprint,
                              const SupportLibrary& support) {
  const std::string text = read_file(support.include / "ingot" / "libtorch" / "prelude.h");
  fingerprint.add(text);
  fs::path header = cache_folder() / ("libtorch." + fingerprint.text()) / "prelude.h";
  const fs::path precompiled = fs::path(header) += ".gch";
  make_once(precompiled, [&] {
    write_file(header, text);
    append(compiler, {"-c", "-x", "c++-header", header});
    produce(std::move(compiler), precompiled);
  });
  return header;
}

/// The text of the user's kernels and of all that they include.
std::string preprocessed(const Builder& builder, const SupportLibrary& support,
                         const KernelSources& kernels) {
  if (kernels.headers.empty()) return "";
  Command command = builder.command;
  // nvcc preprocesses for no more than one architecture.
  std::erase_if(command, [](auto& flag) {
    return flag.starts_with("-gencode") || flag.starts_with("-arch=");
  });
  append(command, {"-E", "-I", support.include, "-x",
                   builder.language == Target::Language::kCuda ? "cu" : "c++", "/dev/null"});
  append(command, kernels.flags);
  for (const fs::path& header : kernels.headers) append(command, {"-include", header});
  ProcessResult result = run_process(std::move(command));
  if (result.succeeded) return std::move(result.output);
  make_folder(cache_folder());
  report_failure(result.output, cache_folder() / "preprocessor.log");
}

void build(Command command, const Builder& builder, const SupportLibrary& support,
           const GeneratedSource& source, const std::string& name, const fs::path& library) {
  const fs::path folder = library.parent_path();
  const fs::path model = folder / (name + source_extension(builder.language));
  write_file(folder / (name + ".h"), source.header);
  write_file(folder / (name + "_c.h"), source.c_header);
  write_file(model, source.source);
  append(command, {"-I", support.include, model, support.archive});
  append(command, builder.libraries);
  produce(std::move(command), library);
}

}  // namespace

fs::path cached_library(const Target& target, const GeneratedSource& source,
                        const std::string& name, const std::vector<std::string>& libtorch_flags,
                        const KernelSources& kernels) {
  const SupportLibrary support;
  Builder builder = target.is_cuda() ? cuda_builder(source.source) : cpu_builder();
  append(builder.libraries, kernels.flags);
  Command command = builder.command;
  Fingerprint toolchain;
  toolchain.add(builder.identity);
  append(command, libtorch_flags);
  toolchain.add(command);
  if (!libtorch_flags.empty()) toolchain.add(kLibtorchVersion);

  Fingerprint fingerprint = toolchain;
  fingerprint.add(builder.library_flags);
  fingerprint.add(support);
  fingerprint.add(kernels.flags);
  fingerprint.add_linked_files(kernels.flags);
  fingerprint.add(preprocessed(builder, support, kernels));
  for (const auto* text : {&source.header, &source.source, &source.c_header})
    fingerprint.add(*text);
  fs::path library = cache_folder() / fmt::format("{}-{}", name, fingerprint.text()) / "model.so";
  make_once(library, [&] {
    if (!libtorch_flags.empty() && !target.is_cuda()) {
      append(command, {"-include", precompiled_libtorch(command, toolchain, support)});
    }
    append(command, builder.library_flags);
    build(std::move(command), builder, support, source, name, library);
  });
  return library;
}

}  // namespace ingot::compiler
