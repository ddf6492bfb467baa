// The __global__ functions of a CUDA model.
#pragma once

#include "codegen/cuda/schedule.h"
#include "codegen/cuda/tiling.h"
#include "codegen/kernels/kernel_function.h"

namespace ingot::compiler {

/// It takes an `ingot::cuda::KernelContext` first if it can fault.
KernelFunction print_device_kernel(const Schedule& schedule);

/// It takes an `ingot::cuda::TiledProduct` first, and performs the epilogue on that.
KernelFunction print_tiled_kernel(const Schedule& epilogue, const ProductTiling& tiling);

}  // namespace ingot::compiler
