#include "codegen/clang/format.h"

#ifdef INGOT_WITH_CLANG
#include <clang/Format/Format.h>

#include "compiler/ir/error.h"

namespace ingot::compiler {

std::string format_cpp(const std::string& code) {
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

}  // namespace ingot::compiler

#else

std::string ingot::compiler::format_cpp(const std::string& code) { return code; }

#endif
