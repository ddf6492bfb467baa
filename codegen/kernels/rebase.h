// Lets loops that differ only in where they start, as those of an unrolled Python loop do, share
// one kernel: the caller adds the start to the pointer that it passes.
#pragma once

#include <map>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

struct RebasedStep {
  Step step;
  /// The element that the step now takes for the first of a buffer, where that has changed.
  std::map<const Buffer*, Sym> starts;
};

/// Any step but a Loop is left as it is.
RebasedStep rebase(Step step);

}  // namespace ingot::compiler
