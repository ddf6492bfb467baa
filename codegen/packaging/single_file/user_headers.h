// Copies the user's kernel headers into the source that includes them.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::compiler {

struct UserHeaders {
  /// The source includes each by its file name.
  std::vector<std::filesystem::path> paths;
  std::function<std::string(const std::filesystem::path&)> read;
};

struct PastedSource {
  std::string text;
  /// The #include lines that are left in the copies.
  std::string user_includes;
};

/// Also copies what the headers include in quotes, if it is found from their folders.
PastedSource paste_user_headers(std::string_view source, const UserHeaders& headers);

}  // namespace ingot::compiler
