#include "compiler/analysis/figures.h"

#include <fmt/format.h>
#include <ingot/weights_format.h>

#include <algorithm>
#include <array>

#include "codegen/kernels/invocation.h"
#include "compiler/host/libtorch_flags.h"
#include "compiler/ir/overloaded.h"
#include "compiler/weights/table.h"

namespace ingot::compiler {

MethodFigures figures_of(const Plan& plan, std::size_t method) {
  const MemoryPlan& memory = plan.memory[method];
  MethodFigures figures{.arena_bytes = memory.arena_bytes.hint(),
                        .peak_live_bytes = memory.peak_live_bytes,
                        .output_bytes = memory.output_bytes.hint()};
  const Steps& steps = plan.program.functions[method].steps;
  for (const Step& step : steps) figures.flops += flops_of(step).hint();
  for_each_step(steps, [&](const Step& /*step*/) { ++figures.steps; });
  const Function& function = plan.program.functions[method];
  figures.scratch_bytes_per_thread = function.scratch_bytes + memory.tile_bytes.hint();
  for (const Buffer* input : function.inputs) {
    if (input != nullptr) figures.input_bytes += input->bytes().hint();
  }
  if (memory.heap_slots > 0) figures.growth = "a size depends on data and has no bound";
  if (!libtorch_operators(plan.program).empty()) figures.growth = "libtorch allocates";
  return figures;
}

Footprint footprint_of(const Plan& plan) {
  std::int64_t largest_call = 0;
  for (std::size_t method = 0; method < plan.memory.size(); ++method) {
    const MethodFigures call = figures_of(plan, method);
    largest_call = std::max(largest_call, call.input_bytes + call.arena_bytes +
                                              call.scratch_bytes_per_thread + call.output_bytes);
  }
  const std::int64_t wrapping =
      std::ssize(weights_file_prefix(plan)) + std::int64_t{kWeightsChecksumBytes};
  return {plan.weight_bytes + wrapping, plan.state_bytes + largest_call};
}

std::vector<ArenaBuffer> arena_buffers(const Plan& plan, std::size_t method) {
  const auto& placements = plan.memory[method].placements;
  std::vector<ArenaBuffer> buffers;
  for (const Buffer& buffer : plan.program.buffers) {
    const auto found = placements.find(&buffer);
    if (found == placements.end() || found->second.region != Placement::Region::kArena) continue;
    const Placement& place = found->second;
    buffers.push_back({&buffer, place.offset.hint(), place.bytes.hint(), place.first, place.last});
  }
  return buffers;
}

std::string kernel_of(const Step& step) {
  return std::visit(Overloaded{[](const Loop&) -> std::string { return "loops"; },
                               [](const Call& call) { return kernel_name(call); },
                               [](const LibtorchCall&) -> std::string { return "libtorch"; },
                               [](const UserKernelCall&) -> std::string { return "user"; },
                               [](const SideBySide&) -> std::string { return "side by side"; },
                               [](const Tiles&) -> std::string { return "tiles"; },
                               [](const Copy&) -> std::string { return "copy"; },
                               [](const Save&) -> std::string { return "copy"; },
                               [](const auto&) -> std::string { return "control"; }},
                    step.action);
}

std::string printable(std::string_view name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

std::string quantity(std::int64_t count, std::string_view unit) {
  auto value = static_cast<double>(count);
  constexpr std::array<std::string_view, 7> kPrefixes = {"", "k", "M", "G", "T", "P", "E"};
  const auto* prefix = kPrefixes.begin();
  for (; value >= 999.5; ++prefix) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, *prefix, unit);
}

std::string_view name_of(Dispatch::Kind kind) {
  constexpr std::array<std::string_view, 5> kNames = {"view", "loops", "kernel", "libtorch",
                                                      "user"};
  return kNames[static_cast<int>(kind)];
}

}  // namespace ingot::compiler
