// Says what a command is busy with, if standard error is a terminal.
#pragma once

#include <string_view>

namespace ingot::compiler {

/// Until this is called, nothing is shown.
void show_progress_on_terminal();

/// One line, which each `show` rewrites and the destructor erases.
class ProgressLine {
 public:
  ProgressLine() = default;
  explicit ProgressLine(std::string_view activity) { show(activity); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  /// `activity` is short enough for any terminal's width.
  void show(std::string_view activity);

 private:
  bool is_shown_ = false;
};

}  // namespace ingot::compiler
