// The tools and folders that the environment and the installation provide.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ingot::compiler {

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// The words of a variable, as in "ccache g++ -g", or else `fallback`.
std::vector<std::string> command_in(const char* variable, const char* fallback);

/// That of CXX, or the default compiler.
std::vector<std::string> compiler_command();

/// The folder that has this executable's bin/, in a build tree or an installation.
std::filesystem::path installation_prefix();

}  // namespace ingot::compiler
