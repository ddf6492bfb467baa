#include "codegen/text/templates.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

constexpr auto kNowhere = std::string_view::npos;
/// Leaves room for indentation within 100 columns.
constexpr std::size_t kMaxShortLine = 94;

std::string_view template_text(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kTemplates = {
#include "codegen/embedded_templates.inc"
  };
  const auto found = kTemplates.find(name);
  if (found == kTemplates.end()) internal_error(fmt::format("there is no template {}", name));
  return found->second;
}

/// Removes the first line from `text` and returns it without its end.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

std::string fill_line(std::string_view line, const Substitutions& values) {
  std::string filled;
  for (std::size_t open = line.find('@'); open != kNowhere; open = line.find('@')) {
    const std::size_t close = line.find('@', open + 1);
    const auto value = values.find(line.substr(open + 1, close - open - 1));
    if (close == kNowhere || value == values.end()) {
      internal_error(fmt::format("nothing fills the template text {}", line));
    }
    if (filled.empty() && line.find_first_not_of(' ') == open && close + 1 == line.size()) {
      return indented(value->second, static_cast<int>(open));
    }
    filled.append(line.substr(0, open)).append(value->second);
    line.remove_prefix(close + 1);
  }
  return filled.append(line) + '\n';
}

}  // namespace

std::string fill_template(std::string_view name, const Substitutions& values) {
  std::string filled;
  for (std::string_view text = template_text(name); !text.empty();) {
    const std::string_view line = take_line(text);
    // What a blank line would set apart may have come out empty.
    if (!line.empty() || !filled.ends_with("\n\n")) filled += fill_line(line, values);
  }
  return filled;
}

std::string indented(std::string_view lines, int spaces) {
  std::string result;
  while (!lines.empty()) {
    const std::string_view line = take_line(lines);
    if (!line.empty()) result.append(spaces, ' ').append(line);
    result += '\n';
  }
  return result;
}

std::string return_if(std::string_view condition, std::string_view result) {
  std::string line = fmt::format("if ({}) return {};\n", condition, result);
  if (line.size() <= kMaxShortLine) return line;
  return fmt::format("if ({}) {{\n  return {};\n}}\n", condition, result);
}

}  // namespace ingot::compiler
