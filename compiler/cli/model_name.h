// The name of a model's files and of their namespace.
#pragma once

#include <filesystem>
#include <string>

namespace ingot::compiler {

/// Whether a program may declare a global namespace of this name.
bool is_model_name(const std::string& name);

/// The archive's own name, changed as little as makes it valid.
std::string default_model_name(const std::filesystem::path& archive);

}  // namespace ingot::compiler
