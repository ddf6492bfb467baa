#include "compiler/system/toolchain.h"

#include <cstdlib>
#include <iomanip>
#include <sstream>

#include "compiler/system/configuration.h"

namespace ingot::compiler {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> command_in(const char* variable, const char* fallback) {
  std::vector<std::string> command;
  std::istringstream words(environment_variable(variable));
  for (std::string word; words >> std::quoted(word);) command.push_back(word);
  if (command.empty()) command.emplace_back(fallback);
  return command;
}

std::vector<std::string> compiler_command() { return command_in("CXX", kDefaultCompiler); }

std::filesystem::path installation_prefix() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

}  // namespace ingot::compiler
