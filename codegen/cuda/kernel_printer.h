// The function that performs a step of a CUDA model.
#pragma once

#include "codegen/cuda/schedule.h"
#include "codegen/kernels/kernel_function.h"

namespace ingot::compiler {

/// A __global__ function. It takes an `ingot::cuda::KernelContext` first if it can fault.
KernelFunction print_device_kernel(const Schedule& schedule);

/// A host function that enqueues the step, which is a Call of ingot/cuda. It takes an
/// `ingot::cuda::Frame&` first.
KernelFunction print_device_call(const Step& step);

/// Plain C++ for a Loop or a Call that runs on the host. It takes an `ingot::Context&` first.
KernelFunction print_host_kernel(const Step& step);

}  // namespace ingot::compiler
