// The passes that only CUDA has, in the order in which they run.
#pragma once

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Leaves an epilogue only on what is multiplied in tiles. A library does the work of any other if
/// it can, and otherwise a loop.
void split_epilogues(Program& program);
/// Takes a reduction with few results and very many terms in two steps.
void split_reductions(Program& program);
/// Moves a reduction into the only loop that reads it, if that needs it once for each row.
void fuse_rows(Program& program);
/// Makes a loop of each Require that no later step relies on.
void check_on_device(Program& program);

/// `shape_loops`, which here also gives each block of threads a tile of a transposition.
void shape_cuda_loops(Program& program);

}  // namespace ingot::compiler
