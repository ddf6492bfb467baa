#include "compiler/targets/cuda/target.h"
#include "compiler/operators/rules/recurrent.h"
#include "compiler/passes/loops/loop_passes.h"
#include "compiler/targets/cuda/kernels.h"
#include "compiler/targets/cuda/passes.h"

namespace ingot::compiler {
namespace {

/// The limit of <ingot/cuda/attention.h>, whose tiles must fit shared memory.
constexpr std::int64_t kMaxDeviceHeadSize = 256;
/// The limit of <ingot/cuda/recurrent.h>, which gives each sequence one block of threads.
constexpr std::int64_t kMaxHiddenSize = 256;

bool cuda_recurrent(Builder& build, const Sweep& sweep) {
  if (!known_le(sweep.output.shape[2], kMaxHiddenSize)) return false;
  call_recurrent(build, sweep, [&](Recurrent& kernel, const Tensor& weight) {
    kernel.weight = build.dense(weight).reading();
  });
  return true;
}

constexpr KernelChoices kKernels = {.product = cuda_product,
                                    .convolution = cuda_convolution,
                                    .attention = cuda_attention,
                                    .max_head_size = kMaxDeviceHeadSize,
                                    .recurrent = cuda_recurrent};

// What split_reductions leaves is short enough for the group of threads that has a row.
constexpr Pass<Program> kAfterFusion[] = {{"split_epilogues", split_epilogues},
                                          {"remove_dead_steps", remove_dead_steps},
                                          {"split_reductions", split_reductions},
                                          {"fuse_rows", fuse_rows},
                                          {"check_on_device", check_on_device}};
constexpr Pass<Program> kLastPasses[] = {{"shape_loops", shape_cuda_loops}};

}  // namespace

Target cuda_target() {
  return {.language = Target::Language::kCuda,
          .kernels = &kKernels,
          .has_half_kernels = true,
          .passes_after_fusion = kAfterFusion,
          .last_passes = kLastPasses,
          // CUDA aligns its own allocations so, and its libraries choose faster kernels for it.
          .alignment = 256,
          .is_device = true,
          .needs_parallel_loops = true,
          // It waits for memory in either type.
          .has_cheap_float64_sums = true};
}

}  // namespace ingot::compiler
