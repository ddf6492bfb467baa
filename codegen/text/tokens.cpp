#include "codegen/text/tokens.h"
#include <algorithm>
#include <cctype>

namespace ingot::compiler {
namespace {

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

/// Up to and including the first `end` after the start that no backslash escapes.
std::size_t length_through(std::string_view text, char end) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != end) at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// Of the space, comment or directive that `text` starts with; otherwise zero.
std::size_t ignored_length(std::string_view text) {
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  if (text.starts_with("//") || text.starts_with('#')) return length_through(text, '\n');
  return std::isspace(static_cast<unsigned char>(text[0])) != 0 ? 1 : 0;
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return length_through(text, text[0]);
  if (!is_name_letter(text[0])) return 1;
  const bool is_number = !is_word(text);
  const auto continues = [&](char letter) {
    return is_name_letter(letter) || (is_number && letter == '\'');
  };
  return std::ranges::find_if_not(text, continues) - text.begin();
}

}  // namespace

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const std::size_t ignored = ignored_length(text);
    if (ignored == 0) tokens.push_back(text.substr(0, token_length(text)));
    text.remove_prefix(ignored == 0 ? tokens.back().size() : ignored);
  }
  return tokens;
}

bool is_word(std::string_view token) {
  return is_name_letter(token[0]) && std::isdigit(static_cast<unsigned char>(token[0])) == 0;
}

}  // namespace ingot::compiler
