#include "compiler/driver/pipeline.h"

#include <fmt/format.h>

#include "compiler/driver/kernel_headers.h"
#include "compiler/driver/user_kernels/binder.h"
#include "compiler/driver/user_kernels/stubs.h"
#include "compiler/ir/bounds.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"
#include "compiler/lowering/lower.h"
#include "compiler/operators/table.h"
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/passes/graph/precision_passes.h"
#include "compiler/passes/loops/loop_passes.h"
#include "compiler/system/files.h"
#include "compiler/system/progress.h"
#include "compiler/targets/cuda/target.h"
#include "compiler/weights/identity.h"

namespace ingot::compiler {
namespace {

/// Dumps and verifies what each stage leaves.
class Stages {
 public:
  explicit Stages(std::filesystem::path dump_folder) : dump_folder_(std::move(dump_folder)) {
    if (!dump_folder_.empty()) make_folder(dump_folder_);
  }

  template <typename IR>
  void check(std::string_view stage, const IR& program) {
    progress_.show(fmt::format("compiling, after {}", stage));
    // The text comes first, since it is wanted most when the verifier objects.
    if (!dump_folder_.empty()) {
      write_file(dump_folder_ / fmt::format("{:02}-{}.txt", count_++, stage), to_string(program));
    }
    try {
      verify(program);
    } catch (const InternalError& error) {
      throw InternalError(fmt::format("after {}: {}", stage, error.what()));
    }
  }

  template <typename IR>
  void run(std::string_view stage, void (&pass)(IR&), IR& program) {
    pass(program);
    check(stage, program);
  }

  template <typename IR>
  void run(std::span<const Pass<IR>> passes, IR& program) {
    for (const Pass<IR>& pass : passes) run(pass.name, *pass.run, program);
  }

 private:
  std::filesystem::path dump_folder_;
  int count_ = 0;
  ProgressLine progress_;
};

/// A device's kernels would take a 16-bit weight to mean that the input may be rounded too.
void allow_widening(Model& model, const PrecisionPolicy& policy, const Target& target) {
  for (const StoredTensor& tensor : model.tensors) {
    if (precision_of(policy, *tensor.value) != Precision::kArchive ||
        (target.is_device && is_floating(tensor.value->type.dtype)))
      model.may_widen.insert(tensor.value);
  }
}

}  // namespace

std::map<std::string, Target> targets_by_name() {
  return {{"cpu", cpu_target()}, {"cuda", cuda_target()}};
}

Compilation compile(std::unique_ptr<Model> model, const PipelineOptions& options) {
  if (options.guards_arena && options.target.is_device)
    throw UserError("--guard-arena is for the CPU; for CUDA, use compute-sanitizer");
  if (options.target.is_device && (options.is_calibrated || is_narrow(options.cache_precision)))
    throw UserError("--calibrate and --cache-precision are for the CPU");
  Stages stages(options.dump_folder);
  stages.check("read_archive", *model);
  const std::uint64_t identity = graph_hash(*model);

  KernelSources sources = find_kernel_sources(options);
  KernelBinder kernels(read_kernel_headers(sources), options.target);
  kernels.bind_operators_without_schema(*model);
  LoweringOptions lowering{.find_rule = find_rule,
                           .standalone = options.standalone,
                           .target = options.target,
                           .allows_winograd = options.allows_winograd,
                           .kernels = &kernels.bindings()};
  const DeriveLayouts derive = [&](Node& node) { return derive_layouts(node, lowering); };
  // libtorch's kernels write in place and make views, which remove_mutation sorts out.
  push_tangents(*model, derive);
  stages.check("push_tangents", *model);
  const auto is_native = [&](const Node& node) {
    return kernels.has_kernel(node.op) || has_lowering(node, lowering);
  };
  expand_composites(*model, {is_native, derive});
  stages.check("expand_composites", *model);
  // Until mutation is gone, no node may be moved, merged or dropped.
  stages.run("remove_mutation", remove_mutation, *model);
  kernels.bind_remaining_operators(*model);
  if (options.allows_folding) stages.run("merge_tied_tensors", merge_tied_tensors, *model);
  // Modules have their own names and tensors only until they are folded and merged.
  lowering.precision = choose_precisions(*model, options.precision, options.kept_modules);
  allow_widening(*model, lowering.precision, options.target);
  // Dropout and other identities would hide the patterns that the next passes look for.
  stages.run("simplify_graph", simplify_graph, *model);
  stages.run("unpack_products", unpack_products, *model);
  stages.run(options.target.graph_passes, *model);
  stages.run("fuse_attention", fuse_attention, *model);
  if (is_narrow(options.cache_precision)) {
    narrow_caches(*model, options.cache_precision);
    stages.check("narrow_caches", *model);
  }
  stages.run("pick_rows_early", pick_rows_early, *model);
  if (options.allows_folding) stages.run("fold_batch_norms", fold_batch_norms, *model);
  if (options.allows_winograd && !options.target.is_device) split_wide_filters(*model);
  stages.check("split_wide_filters", *model);
  if (!options.switched_precision) merge_projections(*model, lowering.precision);
  stages.check("merge_projections", *model);
  // The passes above leave their arithmetic on parameters for this one to collect.
  stages.run("extract_weights", extract_weights, *model);

  PrecisionSwitches switches;
  if (options.switched_precision) {
    switches = add_precision_switches(*model, lowering.precision, *options.switched_precision);
    stages.check("add_precision_switches", *model);
  }
  std::vector<FixedScales> fixed_scales;
  if (options.is_calibrated) {
    fixed_scales = fix_activation_scales(*model, lowering.precision, options.target);
    stages.check("fix_activation_scales", *model);
  }

  Program program = lower(*model, lowering);
  for (const auto& header : sources.headers) program.kernel_headers.push_back(header.filename());
  stages.check("lower", program);
  // A dead reader would keep its operand from being fused.
  stages.run("remove_dead_steps", remove_dead_steps, program);
  verify_bounds(program);
  stages.run("inline_masks", inline_masks, program);
  stages.run(options.target.passes_before_fusion, program);
  stages.run("limit_keys", limit_keys, program);
  stages.run("fuse_steps", fuse_steps, program);
  stages.run(options.target.passes_after_fusion, program);
  stages.run("reuse_buffers", reuse_buffers, program);
  // Only now is it settled which steps write to the state itself.
  stages.run("protect_state", protect_state, program);
  stages.run(options.target.last_passes, program);

  Plan plan = plan_memory(std::move(program), options.guards_arena);
  stages.check("plan_memory", plan);
  plan.graph_hash = identity;
  Recipes recipes;
  for (Weight& weight : plan.program.weights) weight.recipe = recipes.of(*weight.source);
  name_switches(switches, plan.program.layers);
  return {std::move(model), std::move(plan), std::move(sources), std::move(switches),
          std::move(fixed_scales)};
}

std::string kernel_stubs(Model& model, const Target& target,
                         const std::set<std::string>& operators) {
  // The kernels will meet the model in this state.
  const LoweringOptions lowering{.find_rule = find_rule, .target = target};
  const DeriveLayouts derive = [&](Node& node) { return derive_layouts(node, lowering); };
  const auto is_native = [&](const Node& node) {
    return operators.contains(node.op) || has_lowering(node, lowering);
  };
  push_tangents(model, derive);
  expand_composites(model, {is_native, derive});
  remove_mutation(model);
  return print_kernel_stubs(model, operators);
}

}  // namespace ingot::compiler
