// Divides a long run of steps into functions that follow the user's modules.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// No section has more entries: compilers take more than linear time over a long function.
constexpr std::size_t kMaxSectionEntries = 24;

/// One step, or a section of several entries that deserves a function.
struct Outline {
  const Step* step = nullptr;
  std::string module;  ///< What the steps of a section have in common; it may be empty.
  std::vector<Outline> entries;
};

/// A section that has `steps` in order, without looking into the steps nested in them.
Outline outline_of(const Steps& steps);

}  // namespace ingot::compiler
