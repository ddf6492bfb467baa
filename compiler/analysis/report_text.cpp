#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "codegen/cuda/schedule.h"
#include "codegen/kernels/kernel_table.h"
#include "compiler/analysis/figures.h"
#include "compiler/analysis/report.h"
#include "compiler/host/call_files.h"
#include "compiler/host/libtorch_flags.h"
#include "compiler/ir/loop_queries.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("  {:<10}{}\n", label, text);
}

std::string describe_ports(std::string_view label, const std::vector<Port>& ports) {
  std::string text;
  for (const KeyedPort& keyed : keyed_ports(ports)) {
    const Port& port = *keyed.port;
    const std::string type = port.kind == Port::Kind::kTensor
                                 ? to_string(keyed.type)
                                 : fmt::format("{} scalar", name_of(keyed.type.dtype));
    text +=
        line(label, fmt::format("{}: {}{}", printable(port.name.empty() ? keyed.key : port.name),
                                type, port.is_mutated ? ", changed in place" : ""));
  }
  return text;
}

std::string describe_range(Symbol symbol) {
  const auto [least, most] = symbol->range;
  std::string text = printable(symbol->name);
  if (least > -Range::kInfinity) text += fmt::format(" from {}", least);
  if (most < Range::kInfinity) text += fmt::format(" up to {}", most);
  return text;
}

std::string describe_signature(const Function& function) {
  const Signature& signature = function.signature;
  std::string text =
      describe_ports("input", signature.inputs) + describe_ports("output", signature.outputs);
  if (signature.symbols.empty()) {
    return text + line("sizes", "all fixed; export with dynamic_shapes to let one vary");
  }
  std::vector<std::string> ranges;
  for (const Symbol symbol : signature.symbols) ranges.push_back(describe_range(symbol));
  return text +
         line("sizes", fmt::format("dynamic: {}; the others are fixed", fmt::join(ranges, ", ")));
}

std::string describe_costs(const Plan& plan, std::size_t method) {
  const Signature& signature = plan.program.functions[method].signature;
  const MethodFigures figures = figures_of(plan, method);
  std::string text;
  for (const Guard& guard : signature.guards) text += line("requires", to_string(guard.condition));
  std::vector<std::string> sizes;
  for (const Symbol symbol : signature.symbols) {
    sizes.push_back(fmt::format("{} = {}", printable(symbol->name), symbol->hint));
  }
  if (!sizes.empty()) text += line("figures", fmt::format("for {}", fmt::join(sizes, ", ")));
  text += line("arena", fmt::format("{}, of which at most {} are live at once",
                                    quantity(figures.arena_bytes, "B"),
                                    quantity(figures.peak_live_bytes, "B")));
  text += line("outputs", quantity(figures.output_bytes, "B"));
  text += line("scratch", quantity(figures.scratch_bytes_per_thread, "B") + " for each thread");
  text += line("memory", figures.growth.empty()
                             ? "depends on the inputs' shapes alone"
                             : fmt::format("may grow in a call: {}", figures.growth));
  return text + line("work", fmt::format("{} in {} step{}", quantity(figures.flops, "FLOP"),
                                         figures.steps, figures.steps == 1 ? "" : "s"));
}

bool has_precisions(const Program& program) {
  return is_narrow(program.precision.precision) ||
         std::ranges::any_of(program.layers, is_narrow, &WeightedLayer::precision);
}

/// As in "72 in int8, 2 in fp32".
std::string count_layers(const Program& program) {
  std::map<Precision, int, std::greater<>> counts;
  for (const WeightedLayer& layer : program.layers) ++counts[layer.precision];
  std::vector<std::string> parts;
  for (const auto& [precision, count] : counts)
    parts.push_back(fmt::format("{} in {}", count, name_of(precision)));
  return parts.empty() ? "none has a stored weight" : fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_layers(const Program& program) {
  if (!has_precisions(program) || program.layers.empty()) return "";
  std::string text = "layers\n";
  for (const WeightedLayer& layer : program.layers) {
    text += line(name_of(layer.precision),
                 printable(layer.name) + (layer.reason.empty() ? "" : " (" + layer.reason + ")"));
  }
  return text;
}

/// The steps that keep a device waiting.
std::string describe_slow_steps(const Program& program) {
  std::set<std::string> on_host, serial;
  for (const Function& function : program.functions) {
    for_each_step(function.steps, [&](const Step& step) {
      if (runs_on_host(step)) on_host.insert(printable(describe_step(step)));
      if (is_nearly_serial(step)) serial.insert(printable(describe_step(step)));
    });
  }
  std::string text;
  for (const std::string& step : on_host) text += line("host", step + " runs on copies");
  for (const std::string& step : serial)
    text += line("serial", step + " has too few threads to be fast");
  return text;
}

std::string describe_model(const Plan& plan) {
  const std::vector<std::string> operators = libtorch_operators(plan.program);
  std::string text = line("weights", quantity(plan.weight_bytes, "B"));
  if (has_precisions(plan.program)) text += line("layers", count_layers(plan.program));
  text += line("state", plan.program.state.empty() ? "none" : quantity(plan.state_bytes, "B"));
  if (plan.program.target.is_device) text += describe_slow_steps(plan.program);
  return text + line("libtorch", operators.empty()
                                     ? "not needed"
                                     : fmt::format("needed for {}", fmt::join(operators, ", ")));
}

std::string describe_dispatch(std::vector<Dispatch> dispatch) {
  std::ranges::stable_sort(dispatch, std::greater(), &Dispatch::kind);
  std::string text = "operators\n";
  for (const Dispatch& entry : dispatch) {
    text += line(name_of(entry.kind), fmt::format("{:>5}  {}", entry.count, printable(entry.op)));
  }
  return text;
}

}  // namespace

std::string summary_text(const Compilation& compilation) {
  std::string text;
  for (const Function& function : compilation.plan.program.functions) {
    text += printable(function.name) + "\n" + describe_signature(function);
  }
  return text + "model\n" + describe_model(compilation.plan);
}

std::string method_text(const Plan& plan, std::size_t method) {
  return describe_signature(plan.program.functions[method]) + describe_costs(plan, method);
}

std::string model_text(const Plan& plan) {
  const Footprint footprint = footprint_of(plan);
  std::string text = describe_model(plan);
  if (!plan.program.target.is_device) {
    text +=
        line("flash", quantity(footprint.flash_bytes, "B") + " of embedded weights, and the code");
    text += line("RAM", quantity(footprint.ram_bytes, "B") + " on one thread, and the stack");
  }
  return text + describe_layers(plan.program);
}

std::string inspection_text(const Compilation& compilation) {
  const Plan& plan = compilation.plan;
  std::string text;
  for (std::size_t method = 0; method < plan.program.functions.size(); ++method) {
    text += printable(plan.program.functions[method].name) + "\n" + method_text(plan, method);
  }
  return text + "model\n" + model_text(plan) + describe_dispatch(plan.program.dispatch);
}

}  // namespace ingot::compiler
