// Takes a zip file apart and puts it together, in memory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::fuzz {

struct ZipEntry {
  std::string name, contents;
};

/// Throws UserError if the file is damaged.
std::vector<ZipEntry> unzip(std::string_view file);
std::string zip(const std::vector<ZipEntry>& entries);

}  // namespace ingot::fuzz
