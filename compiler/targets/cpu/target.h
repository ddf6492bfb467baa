// Any CPU. The instruction set is chosen at run time.
#pragma once

#include "compiler/ir/target.h"

namespace ingot::compiler {

Target cpu_target();
/// The same for --least-memory.
Target small_cpu_target();

}  // namespace ingot::compiler
