#include "codegen/packaging/single_file/linkage.h"

#include <algorithm>
#include <cctype>

namespace ingot::compiler {
namespace {

constexpr std::string_view kOpenUnnamed = "namespace {";
constexpr std::string_view kCloseUnnamed = "}  // namespace";

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

std::string_view last_name(std::string_view text) {
  return {std::find_if_not(text.rbegin(), text.rend(), is_name_letter).base(), text.end()};
}

/// Whether a declaration defines something that only one file of a program may define.
bool is_unique_definition(std::string_view declaration) {
  static const std::set<std::string_view> kOthers = {
      "class",  "constexpr",     "enum",   "inline",   "namespace",
      "static", "static_assert", "struct", "template", "using"};
  const std::string_view word(declaration.begin(),
                              std::ranges::find_if_not(declaration, is_name_letter));
  return !word.empty() && !kOthers.contains(word);
}

/// The numbers of the lines where such definitions start.
std::set<std::size_t> exported_definitions(Lines source) {
  std::set<std::size_t> starts;
  bool is_local = false, is_between_declarations = true;
  for (std::size_t number = 0; number < source.size(); ++number) {
    const std::string_view line = source[number], code = code_of(line);
    if (line == kOpenUnnamed || line == kCloseUnnamed) is_local = line == kOpenUnnamed;
    if (code.empty() || !directive_of(code).empty()) continue;
    if (!is_local && is_between_declarations && is_unique_definition(code)) starts.insert(number);
    is_between_declarations = std::string_view(";{}").find(code.back()) != std::string_view::npos;
  }
  return starts;
}

}  // namespace

std::set<std::string_view> exported_functions(Lines source) {
  std::set<std::string_view> names;
  for (const std::size_t number : exported_definitions(source)) {
    const std::string_view line = source[number];
    names.insert(last_name(line.substr(0, line.find('('))));
  }
  return names;
}

std::set<std::string_view> called_functions(Lines lines) {
  std::set<std::string_view> names;
  for (const std::string_view line : lines) {
    const std::string_view code = code_of(line);
    const std::size_t body = code.starts_with(' ') ? 0 : code.find('{');
    for (std::size_t open = code.find('(', body); open != std::string_view::npos;
         open = code.find('(', open + 1)) {
      names.insert(last_name(code.substr(0, open)));
    }
  }
  return names;
}

std::string with_shared_linkage(std::string_view source) {
  const std::vector<std::string_view> lines = split_lines(source);
  const std::set<std::size_t> starts = exported_definitions(lines);
  std::string text;
  for (std::size_t number = 0; number < lines.size(); ++number) {
    if (starts.contains(number)) text += "INGOT_SHARED\n";
    text.append(lines[number]) += '\n';
  }
  return text;
}

std::string with_internal_linkage(std::string_view text) {
  std::vector<std::string_view> lines;
  for (const std::string_view line : split_lines(text)) {
    if (line == kOpenUnnamed || line == kCloseUnnamed) continue;
    if (line.starts_with("}  // namespace ingot::")) lines.push_back(kCloseUnnamed);
    lines.push_back(line);
    if (line.starts_with("namespace ingot::")) lines.push_back(kOpenUnnamed);
  }
  return join_lines(lines);
}

}  // namespace ingot::compiler
