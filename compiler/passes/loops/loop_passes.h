// The passes over the Loops IR, in the order in which they run.
#pragma once

#include "compiler/ir/loops.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// Drops steps whose results nothing reads, then the weights that no step uses. The first values of
/// large state go last among the weights, where a file may leave them out.
void remove_dead_steps(Program& program);

/// Lets attention compute a mask where it needs it, if that is cheap and nothing else reads it.
void inline_masks(Program& program);

/// Tells attention where the keys that each row sees end, if its mask's expression shows that. A
/// mask that says nothing else goes away.
void limit_keys(Program& program);

/// Merges a step into the only step that reads its result, where that repeats no work: a loop is
/// inlined, and a tuned kernel takes its reader as its epilogue.
void fuse_steps(Program& program);

/// Removes copies, and lets steps overwrite what they read last, by making two buffers one.
void reuse_buffers(Program& program);

/// Sees to it that a call which fails leaves the state and the inputs as they were. Positions are
/// checked before anything is written there, and what is written before some other failure is
/// saved.
void protect_state(Program& program);

/// Places every buffer.
Plan plan_memory(Program program, bool guards_arena = false);

}  // namespace ingot::compiler
