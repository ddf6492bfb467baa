#include "compiler/system/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace ingot::compiler {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

bool is_enabled = false;

}  // namespace

void show_progress_on_terminal() {
  const char* terminal = std::getenv("TERM");
  is_enabled =
      isatty(STDERR_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

ProgressLine::~ProgressLine() {
  if (is_shown_) std::fputs(kEraseLine, stderr);
}

void ProgressLine::show(std::string_view activity) {
  is_shown_ = is_enabled;
  if (is_shown_) std::fputs(fmt::format("{}{}...", kEraseLine, activity).c_str(), stderr);
}

}  // namespace ingot::compiler
