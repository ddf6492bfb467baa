// Reads the weights of _weight_int4pack_mm_for_cpu.
#pragma once

#include <ATen/core/Tensor.h>

namespace ingot::compiler {

/// The codes, from 0 to 15, as bytes [outputs, inputs]. `factors` is [group, output, scale and
/// offset].
///
/// Their order in `packed` depends on the CPU that packed them, and nothing records it. It is taken
/// to be this CPU's, unless the factors clearly belong to another.
at::Tensor unpack_int4(const at::Tensor& packed, const at::Tensor& factors);

}  // namespace ingot::compiler
