// How the frontend turns down a file.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

#include "compiler/ir/error.h"

namespace ingot::compiler {

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> cause, Values&&... values) {
  throw UserError(fmt::format(cause, std::forward<Values>(values)...));
}

/// For what no version of PyTorch writes.
inline void require_well_formed(bool holds, std::string_view otherwise) {
  if (!holds) refuse("the archive is malformed: {}", otherwise);
}

/// Returns `read()`. A refusal is made a single line that starts with the file's name.
template <class Read>
auto naming_file(const std::filesystem::path& path, Read read) {
  try {
    return read();
  } catch (const UserError& error) {
    std::string line = path.string() + ": " + error.what();
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
    throw UserError(line);
  }
}

}  // namespace ingot::compiler
