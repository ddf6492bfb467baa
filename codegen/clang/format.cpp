#include "codegen/clang/format.h"

#ifdef INGOT_WITH_CLANG
#include <clang/Format/Format.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

constexpr std::size_t kColumns = 100;

std::string format_with_clang(llvm::StringRef code) {
  clang::format::FormatStyle style =
      clang::format::getGoogleStyle(clang::format::FormatStyle::LK_Cpp);
  style.ColumnLimit = kColumns;
  // Deriving the style from the text takes a pass over it, and messages should stay searchable.
  style.DerivePointerAlignment = false;
  style.Standard = clang::format::FormatStyle::LS_Cpp17;
  style.BreakStringLiterals = false;

  const clang::tooling::Range everything(0, code.size());
  llvm::Expected<std::string> formatted =
      clang::tooling::applyAllReplacements(code, clang::format::reformat(style, code, everything));
  if (!formatted) internal_error(llvm::toString(formatted.takeError()));
  return *formatted;
}

/// Clang's search for line breaks takes exponential time on a long formula with many parentheses.
bool is_tangled(std::string_view line) {
  constexpr std::size_t kMinLength = 2 * kColumns;
  constexpr std::ptrdiff_t kMinParentheses = 12;
  const auto count = [&](char sign) { return std::ranges::count(line, sign); };
  if (line.size() < (count('(') < kMinParentheses ? 3 : 1) * kMinLength) return false;
  // It is a whole statement, or the head of one.
  return (line.ends_with(';') || line.ends_with('{')) && count('(') == count(')') &&
         count('{') == count('}') + line.ends_with('{') && line.find("//") == std::string::npos;
}

/// Fills each line with as many words as fit. Text in quotes is one word.
std::string wrapped(std::string_view line, std::size_t indent) {
  std::string text;
  std::size_t column = indent, start = line.find_first_not_of(' ');
  bool is_quoted = false;
  for (std::size_t at = start; at <= line.size(); ++at) {
    if (at < line.size() && line[at] == '\\')
      ++at;
    else if (at < line.size() && line[at] == '"')
      is_quoted = !is_quoted;
    if (at < line.size() && (is_quoted || line[at] != ' ')) continue;
    const std::string_view word = line.substr(start, at - start);
    if (!text.empty() && column + 1 + word.size() > kColumns) {
      column = indent + 4;
      text += '\n' + std::string(column, ' ');
    } else if (!text.empty()) {
      text += ' ';
      ++column;
    }
    text += word;
    column += word.size();
    start = at + 1;
  }
  return text;
}

/// Clang gets a stand-in for each tangled line. A comment keeps what follows off that line.
std::string format_piece(std::string_view code) {
  const std::string mark = "ingot_tangled_line";
  std::vector<std::string_view> tangled;
  std::string plain;
  for (const auto part : std::views::split(code, '\n')) {
    const std::string_view line(part.begin(), part.end());
    if (line.data() != code.data()) plain += '\n';
    if (!is_tangled(line)) {
      plain += line;
      continue;
    }
    tangled.push_back(line);
    plain += line.ends_with(';') ? mark + ";  //" : "while (" + mark + ") {  //";
  }
  const std::string formatted = format_with_clang(plain);
  std::string text;
  std::size_t done = 0;
  for (const std::string_view line : tangled) {
    const std::size_t found = formatted.find(mark, done);
    const std::size_t start = line.ends_with(';') ? found : formatted.rfind("while", found);
    text.append(formatted, done, start - done);
    text += wrapped(line, start - formatted.rfind('\n', start) - 1);
    done = formatted.find("//", found) + 2;
  }
  return text.append(formatted, done);
}

}  // namespace

std::string format_cpp(const std::string& code) {
  // Clang takes a hundred bytes for each one of text, so a long file goes a few functions at a
  // time.
  constexpr std::size_t kPieceBytes = std::size_t{1} << 18;
  std::string formatted;
  for (std::size_t start = 0;;) {
    const std::size_t end = code.find("\n}\n\n", start + kPieceBytes);
    if (end == std::string::npos)
      return formatted + format_piece(std::string_view(code).substr(start));
    formatted += format_piece(code.substr(start, end + 3 - start)) + '\n';
    start = end + 4;
  }
}

}  // namespace ingot::compiler

#else

std::string ingot::compiler::format_cpp(const std::string& code) { return code; }

#endif
