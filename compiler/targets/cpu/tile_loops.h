// Cuts a loop that transposes into tiles, so that each cache line it reads is used up at once.
#pragma once

#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The loop itself unless it gains. Otherwise its whole tiles, and then what is left over.
std::vector<Loop> in_tiles(Loop loop);

}  // namespace ingot::compiler
