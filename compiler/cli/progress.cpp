#include "compiler/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace ingot::compiler {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

bool can_erase_lines() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (is_shown_) std::fputs(kEraseLine, stderr);
}

void ProgressLine::show(std::string_view activity) {
  is_shown_ = is_shown_ || can_erase_lines();
  if (is_shown_) std::fputs(fmt::format("{}{}...", kEraseLine, activity).c_str(), stderr);
}

}  // namespace ingot::compiler
