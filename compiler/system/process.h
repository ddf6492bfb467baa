// Runs another program to its end.
#pragma once

#include <string>
#include <vector>

namespace ingot::compiler {

struct ProcessResult {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error together.
};

/// Looks the first word up in PATH; no shell is involved. Throws UserError if it cannot start.
ProcessResult run_process(std::vector<std::string> command);

}  // namespace ingot::compiler
