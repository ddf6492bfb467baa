#include <nlohmann/json.hpp>

#include "compiler/analysis/figures.h"
#include "compiler/analysis/report.h"
#include "compiler/host/call_files.h"
#include "compiler/host/libtorch_flags.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

using nlohmann::json;

/// A fixed size is a number, and any other is the text of its formula.
json describe_shape(const Shape& shape) {
  json sizes = json::array();
  for (const Sym size : shape) {
    sizes.push_back(size.constant() ? json(*size.constant()) : json(to_string(size)));
  }
  return sizes;
}

json ports_as_json(const std::vector<Port>& ports) {
  json list = json::array();
  for (const KeyedPort& keyed : keyed_ports(ports)) {
    list.push_back({{"name", keyed.port->name},
                    {"key", keyed.key},
                    {"dtype", name_of(keyed.type.dtype)},
                    {"shape", describe_shape(keyed.type.shape)},
                    {"mutated", keyed.port->is_mutated}});
  }
  return list;
}

json describe_symbols(const std::vector<Symbol>& symbols) {
  json list = json::array();
  for (const Symbol symbol : symbols) {
    const auto [least, most] = symbol->range;
    list.push_back({{"name", symbol->name},
                    {"min", least > -Range::kInfinity ? json(least) : json()},
                    {"max", most < Range::kInfinity ? json(most) : json()},
                    {"example", symbol->hint}});
  }
  return list;
}

json describe_steps(const Steps& steps) {
  json list = json::array();
  for_each_tiled_step(steps, [&](const Step& step, std::int64_t tiles) {
    list.push_back({{"step", list.size()},
                    {"module", step.origin.module},
                    {"file", step.origin.file},
                    {"line", step.origin.line},
                    {"operators", step.operators},
                    {"kernel", kernel_of(step)},
                    {"flops", blocks_of(step).empty() ? tiles * flops_of(step).hint() : 0}});
  });
  return list;
}

json describe_arena(const Plan& plan, std::size_t method) {
  json list = json::array();
  for (const auto& [buffer, offset, bytes, first, last] : arena_buffers(plan, method)) {
    list.push_back({{"name", buffer->name},
                    {"dtype", name_of(buffer->dtype)},
                    {"shape", describe_shape(buffer->shape)},
                    {"offset", offset},
                    {"bytes", bytes},
                    {"first_step", first},
                    {"last_step", last}});
  }
  return list;
}

json describe_method(const Plan& plan, std::size_t method) {
  const Function& function = plan.program.functions[method];
  const MethodFigures figures = figures_of(plan, method);
  json guards = json::array();
  for (const Guard& guard : function.signature.guards) guards.push_back(to_string(guard.condition));
  return {{"name", function.name},
          {"inputs", ports_as_json(function.signature.inputs)},
          {"outputs", ports_as_json(function.signature.outputs)},
          {"symbols", describe_symbols(function.signature.symbols)},
          {"guards", guards},
          {"arena_bytes", figures.arena_bytes},
          {"peak_live_bytes", figures.peak_live_bytes},
          {"output_bytes", figures.output_bytes},
          {"scratch_bytes_per_thread", figures.scratch_bytes_per_thread},
          {"memory_may_grow", !figures.growth.empty()},
          {"flops", figures.flops},
          {"steps", figures.steps},
          {"step_list", describe_steps(function.steps)},
          {"arena", describe_arena(plan, method)}};
}

std::string text_of(const json& report) {
  return report.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string inspection_json(const Compilation& compilation, const Profiles& profiles) {
  const Plan& plan = compilation.plan;
  json methods = json::array(), operators = json::array(), layers = json::array();
  for (std::size_t method = 0; method < plan.program.functions.size(); ++method) {
    methods.push_back(describe_method(plan, method));
  }
  for (const auto& [method, profile] : profiles) {
    methods[method]["profile"] = json::parse(profile_json(profile));
  }
  for (const Dispatch& entry : plan.program.dispatch) {
    operators.push_back(
        {{"name", entry.op}, {"dispatch", name_of(entry.kind)}, {"count", entry.count}});
  }
  for (const WeightedLayer& layer : plan.program.layers) {
    layers.push_back(
        {{"name", layer.name}, {"precision", name_of(layer.precision)}, {"reason", layer.reason}});
  }
  const json report = {{"methods", methods},
                       {"operators", operators},
                       {"layers", layers},
                       {"weight_bytes", plan.weight_bytes},
                       {"state_bytes", plan.state_bytes},
                       {"flash_bytes", footprint_of(plan).flash_bytes},
                       {"ram_bytes", footprint_of(plan).ram_bytes},
                       {"standalone", libtorch_operators(plan.program).empty()},
                       {"warnings", compilation.model->warnings}};
  return text_of(report);
}

std::string stubs_json(const std::set<std::string>& operators, const std::string& stubs) {
  return text_of({{"missing_operators", operators}, {"kernel_stubs", stubs}});
}

}  // namespace ingot::compiler
