// Gives each loop nest the form in which its innermost loop runs straight through memory.
#pragma once

#include <vector>
#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Splits axes where that removes a division, and orders them by stride. Each nest then gives way
/// to those that the target's `finish` makes of it. It runs after the passes that match whole
/// loops.
void shape_loops(Program& program, std::vector<Loop> (*finish)(Loop));

/// Splits and orders the axes of one loop.
void arrange_axes(Loop& loop);

/// Makes one axis of those that are contiguous.
void merge_axes(Loop& loop);

/// Puts `axes` in the place of `count` axes from `position` on.
Loop reindexed(Loop loop, std::size_t position, int count, const std::vector<Axis>& axes,
               const Substitution& substitution);

}  // namespace ingot::compiler
