#include "codegen/packaging/single_file/lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace ingot::compiler {
namespace {

std::string_view after_spaces(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t")));
}

}  // namespace

std::vector<std::string_view> split_lines(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(text, '\n')) {
    lines.emplace_back(line.begin(), line.end());
    if (lines.back().ends_with('\r')) lines.back().remove_suffix(1);
  }
  return lines;
}

std::string join_lines(Lines lines) {
  std::string text;
  for (const std::string_view line : lines) text.append(line) += '\n';
  return text;
}

std::string_view directive_of(std::string_view line) {
  line = after_spaces(line);
  if (!line.starts_with('#')) return {};
  line = after_spaces(line.substr(1));
  return line.substr(0, line.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
}

std::string_view macro_of(std::string_view line) {
  const std::string_view directive = directive_of(line);
  if (directive.empty()) return {};
  line = after_spaces({directive.end(), line.end()});
  return line.substr(0, line.find_first_of(" \t("));
}

std::string_view included_name(std::string_view line) {
  const std::size_t open = line.find_first_of("<\"");
  if (directive_of(line) != "include" || open == std::string_view::npos) return {};
  line.remove_prefix(open + 1);
  return line.substr(0, line.find_first_of(">\""));
}

int nesting_change(std::string_view line) {
  const std::string_view directive = directive_of(line);
  if (directive == "endif") return -1;
  return directive.starts_with("if") ? 1 : 0;
}

std::string_view code_of(std::string_view line) {
  line = line.substr(0, line.find("//"));
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

std::string title(std::string_view file_name) {
  return fmt::format("\n// {:=<97}\n", fmt::format("==== {} ", file_name));
}

}  // namespace ingot::compiler
