// Packs buffers with known lifetimes into one block of memory.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// A symbol for `value`, which is not negative, that a call computes once.
Sym derive(MemoryPlan& plan, const std::string& stem, Sym value);

/// Sets each placement's offset from its bytes and lifetime, and the plan's `arena_bytes`,
/// `derived` and `peak_live_bytes`. The packing is tight at the hinted sizes, and valid at all
/// others.
void pack_arena(const std::vector<Placement*>& placements, MemoryPlan& plan);

}  // namespace ingot::compiler
