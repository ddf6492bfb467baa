#include "codegen/clang/format.h"

#ifdef INGOT_WITH_CLANG
#include <clang/Format/Format.h>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

std::string format_piece(llvm::StringRef code) {
  clang::format::FormatStyle style =
      clang::format::getGoogleStyle(clang::format::FormatStyle::LK_Cpp);
  style.ColumnLimit = 100;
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

}  // namespace

std::string format_cpp(const std::string& code) {
  // Clang takes a hundred bytes for each one of text, so a long file goes a few functions at a
  // time.
  constexpr std::size_t kPieceBytes = std::size_t{1} << 18;
  std::string formatted;
  for (std::size_t start = 0;;) {
    const std::size_t end = code.find("\n}\n\n", start + kPieceBytes);
    if (end == std::string::npos) return formatted + format_piece(code.substr(start));
    formatted += format_piece(code.substr(start, end + 3 - start)) + '\n';
    start = end + 4;
  }
}

}  // namespace ingot::compiler

#else

std::string ingot::compiler::format_cpp(const std::string& code) { return code; }

#endif
