// What generated code needs from a C++ toolchain when it calls libtorch.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The operators that the program leaves to libtorch.
std::vector<std::string> libtorch_operators(const Program& program);

// Both are for the libtorch that Ingot is running with, and empty if the program does not call it.
std::vector<std::string> libtorch_compile_flags(const Program& program);
std::vector<std::string> libtorch_link_flags(
    const Program& program, const std::vector<std::filesystem::path>& operator_libraries);

/// The text of a file that GCC and Clang read as these arguments, when given "@" and its name.
std::string response_file(const std::vector<std::string>& flags);

}  // namespace ingot::compiler
