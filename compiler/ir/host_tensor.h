// A tensor's elements in the compiler's own memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/ir/dtype.h"

namespace ingot::compiler {

/// Dense and row-major.
struct HostTensor {
  DType dtype = DType::kFloat32;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes;
};

}  // namespace ingot::compiler
