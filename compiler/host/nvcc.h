// How the commands build a model for CUDA.
#pragma once

#include <string>
#include <vector>

namespace ingot::compiler {

/// What makes nvcc compile for the architectures of a list in CMake's form, as in "80;90-real". An
/// empty list means the GPUs that are present.
std::vector<std::string> nvcc_architecture_flags(const std::string& architectures);

/// What nvcc needs to compile generated code for a shared library.
std::vector<std::string> nvcc_language_flags();

struct NvccPlans {
  /// What "native" stands for on this machine, among others.
  std::string architectures;
  /// For a shared library that finds the toolkit's libraries when it is loaded.
  std::vector<std::string> library_flags;
};

/// Asks nvcc what it would do for `command`, which lacks only its files.
NvccPlans ask_nvcc(std::vector<std::string> command);

}  // namespace ingot::compiler
