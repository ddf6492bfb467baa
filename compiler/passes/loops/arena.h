// Packs buffers with known lifetimes into one block of memory.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// A symbol for `value`, which is not negative, that a call computes once.
Sym derive(MemoryPlan& plan, const std::string& stem, Sym value);

struct PackedArena {
  Sym bytes;
  std::int64_t peak_live_bytes;  ///< At the hinted sizes.
};

/// Sets each placement's offset from its bytes and lifetime, and adds to the plan's `derived`. The
/// packing is tight at the hinted sizes, and valid at all others.
PackedArena pack_arena(const std::vector<Placement*>& placements, MemoryPlan& plan);

}  // namespace ingot::compiler
