#include "compiler/targets/cpu/target.h"
#include "compiler/targets/cpu/kernels.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

constexpr KernelChoices kKernels = {.product = cpu_product,
                                    .convolution = cpu_convolution,
                                    .attention = cpu_attention,
                                    .max_head_size = kMaxHeadSize,
                                    .recurrent = cpu_recurrent,
                                    .layer_norm = cpu_layer_norm,
                                    .softmax = cpu_softmax,
                                    .lookup = cpu_lookup,
                                    .running_total = cpu_running_total};

constexpr Pass<Model> kGraphPasses[] = {{"fuse_quantized_layers", fuse_quantized_layers}};
constexpr Pass<Program> kPassesBeforeFusion[] = {{"skip_padding", skip_padding}};
constexpr Pass<Program> kPassesAfterFusion[] = {{"fuse_in_tiles", fuse_in_tiles}};
constexpr Pass<Program> kLastPasses[] = {{"fix_small_layers", fix_small_layers},
                                         {"shape_loops", shape_cpu_loops},
                                         {"schedule_branches", schedule_branches},
                                         {"size_scratch", size_scratch}};

/// Attention is then its two products and a softmax.
constexpr KernelChoices kSmallKernels = [] {
  KernelChoices kernels = kKernels;
  kernels.attention = nullptr;
  kernels.max_head_size = 0;
  return kernels;
}();
constexpr Pass<Program> kSmallLastPasses[] = {{"use_compact_kernels", use_compact_kernels},
                                              {"shape_loops", shape_cpu_loops},
                                              {"size_scratch", size_scratch}};

}  // namespace

Target cpu_target() {
  Target target{.kernels = &kKernels,
                .graph_passes = kGraphPasses,
                .passes_before_fusion = kPassesBeforeFusion,
                .passes_after_fusion = kPassesAfterFusion,
                .last_passes = kLastPasses};
  target.transposes_in_tiles = true;
  return target;
}

Target small_cpu_target() {
  Target target = cpu_target();
  target.kernels = &kSmallKernels;
  target.passes_before_fusion = {};
  target.last_passes = kSmallLastPasses;
  target.saves_memory = true;
  return target;
}

}  // namespace ingot::compiler
