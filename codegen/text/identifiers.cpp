#include "codegen/text/identifiers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <iterator>
#include <sstream>

#include "codegen/text/templates.h"

namespace ingot::compiler {
namespace {

bool is_lower(char32_t letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char32_t letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_digit(char32_t letter) { return letter >= '0' && letter <= '9'; }

/// A byte that is not part of valid UTF-8 stands for itself.
std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text.front());
    const std::size_t length = std::countl_one(lead);
    const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
    const bool is_sequence = length >= 2 && length <= std::min<std::size_t>(4, text.size()) &&
                             std::ranges::all_of(text.substr(1, length - 1), continues);
    char32_t point = is_sequence ? lead & (0x7f >> length) : lead;
    for (std::size_t index = 1; is_sequence && index < length; ++index) {
      point = point << 6 | (text[index] & 0x3f);
    }
    points += point;
    text.remove_prefix(is_sequence ? length : 1);
  }
  return points;
}

/// The words of a template, apart from its comments.
std::set<std::string> word_list(std::string_view name) {
  std::set<std::string> words;
  std::istringstream lines(fill_template(name, {}));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream stream(line.substr(0, line.find('#')));
    words.insert(std::istream_iterator<std::string>(stream), {});
  }
  return words;
}

/// Headers define too many macros to list, but nearly all have one of these forms.
bool looks_like_macro(const std::string& name) {
  constexpr std::array kPrefixes = {"M_", "PRI", "SCN", "SYS_", "szOID"};
  if (name.size() >= 3 && std::ranges::none_of(name, is_lower)) return true;
  return std::ranges::any_of(kPrefixes, [&](const char* start) { return name.starts_with(start); });
}

bool is_reserved(const std::string& name) {
  static const std::set<std::string> kReserved = word_list("reserved_words.txt");
  const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return kReserved.contains(name) || (stem != name && kReserved.contains(stem + "<n>"));
}

/// In the notation of global_names.txt.in.
bool is_listed(const std::string& name, std::string_view list) {
  const std::set<std::string> words = word_list(list);
  for (std::size_t length = 1; length <= name.size(); ++length) {
    if (words.contains(name.substr(0, length) + '*')) return true;
  }
  for (const std::string_view type : {"", "f", "l", "f32", "f32x", "f64", "f64x", "f128"}) {
    if (name.ends_with(type) &&
        words.contains(name.substr(0, name.size() - type.size()) + "<type>"))
      return true;
  }
  return words.contains(name);
}

/// Letters and digits, with one underscore for each run of anything else.
std::string plain_letters(std::string_view text) {
  std::string name;
  for (const char32_t point : code_points(text)) {
    if (is_lower(point) || is_upper(point) || is_digit(point)) {
      name += static_cast<char>(point);
    } else if (point >= 0x80) {
      name += fmt::format("u{:04x}", static_cast<std::uint32_t>(point));
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  return name.empty() || is_digit(name.front()) ? "item" + name : name;
}

std::string with_suffix(const std::string& name, const std::string& suffix) {
  return name + (name.ends_with('_') ? "" : "_") + suffix;
}

}  // namespace

std::string identifier_for(std::string_view text) {
  const std::string name = plain_letters(text);
  return is_reserved(name) || looks_like_macro(name) ? with_suffix(name, "") : name;
}

std::string global_identifier_for(std::string_view text, const Target& target) {
  const std::string name = identifier_for(text);
  const bool is_taken = is_listed(name, "global_names.txt") ||
                        (target.is_cuda() && is_listed(name, "cuda_names.txt"));
  return is_taken ? with_suffix(name, "model") : name;
}

std::string type_name_for(std::string_view text) {
  std::string name;
  bool starts_word = true;
  for (const char letter : plain_letters(text)) {
    if (letter != '_') name += starts_word && is_lower(letter) ? letter - 'a' + 'A' : letter;
    starts_word = letter == '_';
  }
  return name;
}

std::string comment_text(std::string_view text) {
  std::string safe;
  for (const char32_t point : code_points(text)) {
    // "??/" is a backslash where trigraphs are on.
    const bool is_plain =
        point >= ' ' && point <= '~' && point != '\\' && !(point == '?' && safe.ends_with('?'));
    if (is_plain) {
      safe += static_cast<char>(point);
    } else {
      safe += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(point));
    }
  }
  return safe;
}

std::string NameScope::claim(std::string_view text) {
  const std::string base = identifier_for(text);
  std::string name = base;
  while (!taken_.insert(name).second) {
    name = identifier_for(with_suffix(base, std::to_string(++repeats_[base] + 1)));
  }
  return name;
}

std::vector<std::string> NameScope::claim_all(const std::vector<std::string>& texts) {
  std::vector<std::string> names(texts.size());
  for (std::size_t index = 0; index < texts.size(); ++index) {
    const std::string& text = texts[index];
    if (identifier_for(text) == text && taken_.insert(text).second) names[index] = text;
  }
  for (std::size_t index = 0; index < texts.size(); ++index) {
    if (names[index].empty()) names[index] = claim(texts[index]);
  }
  return names;
}

}  // namespace ingot::compiler
