// The limits of this machine that no kernel can pass.
#pragma once

#include <ingot/executor.h>

namespace ingot::compiler {

// Each is the best of several short trials on all of the executor's threads, with the instruction
// set that models use.

/// Float32 operations in a second, counting a multiply-add as two.
double measure_peak_flops(Executor& executor);
/// Bytes in a second, reading far more than any cache holds.
double measure_memory_bandwidth(Executor& executor);

}  // namespace ingot::compiler
