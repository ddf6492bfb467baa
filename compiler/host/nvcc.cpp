#include "compiler/host/nvcc.h"

#include <fmt/format.h>

#include <iomanip>
#include <sstream>

#include "compiler/system/process.h"

namespace ingot::compiler {
namespace {

/// What follows the first `key` in `text`, up to one of `ends`.
std::string value_after(const std::string& text, const std::string& key, const char* ends) {
  const std::size_t found = text.find(key);
  if (found == std::string::npos) return "";
  const std::size_t start = found + key.size();
  return text.substr(start, text.find_first_of(ends, start) - start);
}

}  // namespace

std::vector<std::string> nvcc_architecture_flags(const std::string& architectures) {
  if (architectures.empty()) return {"-arch=native"};
  if (architectures == "native" || architectures.starts_with("all")) {
    return {"-arch=" + architectures};
  }
  std::vector<std::string> flags;
  std::istringstream list(architectures);
  for (std::string entry; std::getline(list, entry, ';');) {
    const std::string number = entry.substr(0, entry.find('-'));
    const char* code = entry.ends_with("-real")      ? "sm_{0}"
                       : entry.ends_with("-virtual") ? "compute_{0}"
                                                     : "[sm_{0},compute_{0}]";
    flags.push_back(fmt::format("-gencode=arch=compute_{},code={}", number,
                                fmt::format(fmt::runtime(code), number)));
  }
  return flags;
}

std::vector<std::string> nvcc_language_flags() {
  return {"-O2", "-Xcompiler", "-fPIC,-pthread,-fvisibility=hidden"};
}

NvccPlans ask_nvcc(std::vector<std::string> command) {
  command.insert(command.end(), {"--dryrun", "-x", "cu", "/dev/null"});
  const std::string plans = run_process(std::move(command)).output;

  // The commands find cudaMalloc through the model's library, so the runtime is a shared one.
  std::vector<std::string> flags = {"-shared",  "-cudart=shared", "-Xlinker", "--exclude-libs=ALL",
                                    "-Xlinker", "--gc-sections"};
  std::istringstream folders(value_after(plans, "#$ LIBRARIES=", "\n"));
  for (std::string flag; folders >> std::quoted(flag);) {
    if (!flag.starts_with("-L") || flag.ends_with("/stubs")) continue;
    flags.insert(flags.end(), {"-Xlinker", "-rpath=" + flag.substr(2)});
  }
  return {value_after(plans, "__CUDA_ARCH_LIST__=", " "), flags};
}

}  // namespace ingot::compiler
