// The files of runtime_support, embedded at build time.
#pragma once

#include <map>
#include <string_view>
#include <vector>

namespace ingot::compiler {

struct SupportFile {
  /// As #include names it: "ingot/view.h" or "cpu/gemm.cpp".
  std::string_view name;
  /// Empty for a source, and for a header that is read once for each instruction set.
  std::string_view guard;
  /// Without the guard. Of a source that includes itself, only those before it does.
  std::vector<std::string_view> lines;
  /// Of such a source, the lines that it reads for each instruction set, and those that follow.
  std::vector<std::string_view> kernel_lines, closing_lines;
};

const std::map<std::string_view, SupportFile>& support_files();

/// Null if there is none of that name.
const SupportFile* find_support_file(std::string_view name);

}  // namespace ingot::compiler
