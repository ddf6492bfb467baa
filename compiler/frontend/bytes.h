// Bytes that something else keeps alive, such as those of a mapped file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace ingot::compiler {

struct Bytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;

  std::string_view text() const {
    return {reinterpret_cast<const char*>(span.data()), span.size()};
  }
};

Bytes map_file(const std::filesystem::path& path);

}  // namespace ingot::compiler
