// NVIDIA's GPUs.
#pragma once

#include "compiler/ir/target.h"

namespace ingot::compiler {

Target cuda_target();

}  // namespace ingot::compiler
