// The host functions through which a CUDA model calls the support library.
#pragma once

#include <string>

#include "codegen/cuda/tiling.h"
#include "codegen/kernels/kernel_function.h"

namespace ingot::compiler {

/// It enqueues the step, which is a Call, and takes an `ingot::cuda::Frame&` first.
KernelFunction print_device_call(const Step& step);

/// The same for a Call with an epilogue, which `kernel` performs under the name `name`.
KernelFunction print_tiled_call(const Step& step, const ProductTiling& tiling,
                                const KernelFunction& kernel, const std::string& name);

/// Whether the library that computes it waits for the device, and so cannot be captured.
bool waits_for_device(const Kernel& kernel);

}  // namespace ingot::compiler
