#include "codegen/packaging/single_file/support_files.h"

#include <algorithm>
#include <utility>

#include "codegen/packaging/single_file/lines.h"

namespace ingot::compiler {
namespace {

constexpr std::pair<const char*, const char*> kTexts[] = {
#include "codegen/embedded_support.inc"
};

/// Takes apart `#ifndef INGOT_TARGET`, the inclusion of for_each_target.h, `#else` and `#endif`.
void separate_kernels(SupportFile& file) {
  std::vector<std::string_view>* part = &file.lines;
  int depth = 0;
  for (const std::string_view line : std::exchange(file.lines, {})) {
    const int outer_depth = std::exchange(depth, depth + nesting_change(line));
    if (depth + outer_depth == 1 || macro_of(line) == "INGOT_TARGET_SOURCE") continue;
    if (included_name(line) == "ingot/cpu/for_each_target.h") {
      part = &file.closing_lines;
    } else if (depth == 1 && directive_of(line) == "else") {
      part = &file.kernel_lines;
    } else {
      // What stands outside is the file's comment, which is about its kernels.
      (depth == 0 ? file.kernel_lines : *part).push_back(line);
    }
  }
}

SupportFile parse(std::string_view name, std::string_view text) {
  SupportFile file = {.name = name, .lines = split_lines(text)};
  const auto first = std::ranges::find_if(
      file.lines, [](std::string_view line) { return !code_of(line).empty(); });
  if (first == file.lines.end() || directive_of(*first) != "ifndef") return file;
  const std::string_view macro = macro_of(*first);
  if (macro == "INGOT_TARGET") {
    separate_kernels(file);
  } else if (directive_of(first[1]) == "define" && macro_of(first[1]) == macro &&
             macro.ends_with('H')) {
    file.guard = macro;
    file.lines.erase(first, first + 2);
    file.lines.pop_back();
  }
  return file;
}

}  // namespace

const std::map<std::string_view, SupportFile>& support_files() {
  static const auto kFiles = [] {
    std::map<std::string_view, SupportFile> files;
    for (const auto& [name, text] : kTexts) files.emplace(name, parse(name, text));
    return files;
  }();
  return kFiles;
}

const SupportFile* find_support_file(std::string_view name) {
  const auto found = support_files().find(name);
  return found == support_files().end() ? nullptr : &found->second;
}

}  // namespace ingot::compiler
