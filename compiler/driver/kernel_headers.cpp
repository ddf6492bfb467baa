#include "compiler/driver/kernel_headers.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "codegen/clang/kernel_reader.h"
#include "compiler/ir/error.h"
#include "compiler/system/files.h"
#include "compiler/system/process.h"
#include "compiler/system/toolchain.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

/// Where the C++ compiler looks for <...>, in order.
std::vector<fs::path> standard_folders() {
  std::vector<std::string> command = compiler_command();
  command.insert(command.end(), {"-E", "-v", "-x", "c++", "/dev/null"});
  std::istringstream lines;
  try {
    lines.str(run_process(command).output);
  } catch (const UserError& error) {
    throw UserError(fmt::format(
        "{}; --kernels needs the headers of the C++ compiler that CXX names", error.what()));
  }
  // The lines around the list are in the user's language.
  std::vector<fs::path> folders;
  for (std::string line; std::getline(lines, line);) {
    std::error_code too_long;
    if (line.starts_with(' ') && fs::is_directory(line.substr(1), too_long)) {
      folders.emplace_back(line.substr(1));
    }
  }
  return folders;
}

/// Clang cannot parse another compiler's intrinsics, so its own headers, which are installed with
/// Ingot, take that one's place. Those go last, for the few that Clang lacks.
std::vector<std::string> parser_flags() {
  const fs::path prefix = installation_prefix();
  const auto is_builtin = [](const fs::path& folder) {
    return fs::exists(folder / "stdarg.h") && fs::exists(folder / "iso646.h") &&
           fs::exists(folder / "unwind.h");
  };
  std::vector<std::string> flags = {"-std=c++17", "-nostdinc", "-I", prefix / "include"};
  for (const fs::path& folder : standard_folders()) {
    if (is_builtin(folder))
      flags.insert(flags.end(), {"-isystem", prefix / "lib/ingot/clang/include"});
    const bool goes_last = is_builtin(folder) || folder.filename() == "include-fixed";
    flags.insert(flags.end(), {goes_last ? "-idirafter" : "-isystem", folder});
  }
  return flags;
}

fs::path folder_of(const fs::path& header) {
  return header.has_parent_path() ? header.parent_path() : ".";
}

/// Generated code names no folder, so the first that has a file of this name must be the right one.
void check_header(const fs::path& header, const std::vector<fs::path>& earlier_headers) {
  read_file(header);
  const std::string name = header.filename();
  if (name.find_first_of("\"\\\n\r") != std::string::npos) {
    throw UserError(fmt::format("C++ cannot include a file named {:?}; rename it", name));
  }
  for (const fs::path& earlier : earlier_headers) {
    const fs::path namesake = folder_of(earlier) / name;
    if (!fs::exists(namesake)) continue;
    if (fs::equivalent(namesake, header)) return;
    throw UserError(fmt::format("{} would hide {}; rename one of them",
                                namesake.lexically_normal().string(), header.string()));
  }
}

}  // namespace

KernelSources find_kernel_sources(const PipelineOptions& options) {
  KernelSources sources;
  for (const fs::path& header : options.kernel_headers) {
    check_header(header, sources.headers);
    if (std::ranges::count(sources.headers, header.filename(), &fs::path::filename) > 0) continue;
    sources.headers.push_back(header);
    // nvcc lacks the flag that keeps a folder from hiding the standard headers.
    const char* flag = options.target.is_cuda() ? "-I" : "-iquote";
    sources.flags.insert(sources.flags.end(), {flag, folder_of(header)});
  }
  std::ranges::copy(options.kernel_flags, std::back_inserter(sources.flags));
  return sources;
}

std::vector<KernelDeclaration> read_kernel_headers(const KernelSources& sources) {
  if (sources.headers.empty()) return {};
  if (!can_read_kernels()) {
    throw UserError(
        "--kernels needs Clang's libTooling, which this ingot was built without. With pip, install "
        "the wheel ingot_kernels as well");
  }
  std::string source;
  for (const fs::path& header : sources.headers) {
    source += fmt::format("#include \"{}\"\n", header.filename().string());
  }
  std::vector<std::string> flags = parser_flags();
  std::ranges::copy(sources.flags, std::back_inserter(flags));
  std::vector<KernelDeclaration> kernels = read_kernels(source, std::move(flags));
  if (!kernels.empty()) return kernels;
  throw UserError(fmt::format("{} marks no function with INGOT_KERNEL(\"namespace::operator\")",
                              sources.headers[0].string()));
}

}  // namespace ingot::compiler
