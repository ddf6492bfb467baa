// Where in the user's program a kernel's faults come from.
#pragma once

#include <string>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The origin that the caller of the step's kernel reports. A check that comes from elsewhere, as
/// in a fused step, names its own. The rest do not, so that like steps can share a kernel.
std::string fault_origin(const Step& step);

}  // namespace ingot::compiler
