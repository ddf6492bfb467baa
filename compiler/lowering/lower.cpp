// Turns each method into a function: its ports and state into buffers, and its graph into steps.
#include "compiler/lowering/lower.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/ir/error.h"
#include "compiler/lowering/graph_lowering.h"
#include "compiler/lowering/rule.h"

namespace ingot::compiler {
namespace {

using Homes = std::unordered_map<const Value*, Buffer*>;

Strided whole(Buffer* buffer) {
  return {buffer, 0, buffer->shape, row_major_strides(buffer->shape)};
}

std::vector<Buffer*> make_ports(Program& program, const std::vector<Port>& ports, Storage storage) {
  std::vector<Buffer*> buffers(ports.size());
  for (int slot = 0; slot < std::ssize(ports); ++slot) {
    const Port& port = ports[slot];
    if (port.kind != Port::Kind::kTensor) continue;
    buffers[slot] = &program.buffers.emplace_back(
        Buffer{port.name, port.type.dtype, port.type.shape, storage, slot});
  }
  return buffers;
}

std::vector<Buffer*> without_gaps(std::vector<Buffer*> buffers) {
  std::erase(buffers, nullptr);
  return buffers;
}

/// `homes` has the buffers of the state.
std::vector<Unsupported> lower_method(const Method& method, Homes homes, Program& program,
                                      WeightTable& weights, const LoweringOptions& options) {
  Function& function = program.functions.emplace_back(Function{method.name, method.signature});
  function.inputs = make_ports(program, method.signature.inputs, Storage::kInput);
  function.outputs = make_ports(program, method.signature.outputs, Storage::kOutput);
  Builder builder(program, function, weights);
  GraphLowering graph(method, builder, options);

  const std::vector<Buffer*> inputs = without_gaps(function.inputs),
                             outputs = without_gaps(function.outputs);
  for (std::size_t k = 0; k < method.graph.inputs.size(); ++k) {
    const Value* input = method.graph.inputs[k];
    if (k < inputs.size()) homes[input] = inputs[k];
    graph.define(*input,
                 whole(homes.contains(input) ? homes[input] : weights.entry_of(*input)).tensor());
  }
  graph.lower_nodes(method.graph);

  for (std::size_t k = 0; k < outputs.size(); ++k) {
    graph.attribute_to(*method.graph.outputs[k]);
    builder.assign(whole(outputs[k]), graph.tensor_of(*method.graph.outputs[k]));
  }
  // Every new value is computed before any old one is overwritten.
  std::vector<Copy> updates;
  for (const Mutation& mutation : method.mutations) {
    graph.attribute_to(*mutation.final_value);
    Buffer* home = homes.at(mutation.target);
    const Strided staged = builder.allocate(home->dtype, home->shape);
    builder.assign(staged, graph.tensor_of(*mutation.final_value));
    if (home->elements() != 0) updates.push_back({staged.buffer, home});
  }
  for (const Copy& update : updates) builder.add(update);
  return graph.unsupported();
}

/// A line for each operator and reason, with the first few places where it is used.
std::string describe(const std::vector<Unsupported>& unsupported, const LoweringOptions& options) {
  constexpr std::size_t kPlacesShown = 3;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> places;
  for (const auto& [node, reason] : unsupported) {
    std::vector<std::string>& list = places[{node->op, reason}];
    const std::string place = to_string(node->origin);
    if (!place.empty() && std::ranges::count(list, place) == 0) list.push_back(place);
  }
  std::string text =
      fmt::format("cannot compile {} operator{}{}:", places.size(), places.size() == 1 ? "" : "s",
                  options.standalone ? " without libtorch" : "");
  for (auto& [key, list] : places) {
    if (list.size() > kPlacesShown) {
      list[kPlacesShown] = fmt::format("{} more", list.size() - kPlacesShown);
      list.resize(kPlacesShown + 1);
    }
    text += fmt::format("\n  {}{}{}: {}", key.first, list.empty() ? "" : " at ",
                        fmt::join(list, ", "), key.second);
  }
  return text + (options.standalone
                     ? "\nleave out --standalone to call libtorch for these, or give your own C++ "
                       "with --kernels"
                     : "\nreplace these in the model, or give your own C++ with --kernels");
}

}  // namespace

Program lower(const Model& model, const LoweringOptions& options) {
  invariant(model.is_pure, "lowering needs a model without mutation");
  Program program{.target = options.target,
                  .allows_winograd = options.allows_winograd,
                  .precision = options.precision};
  WeightTable weights(program);
  Homes state;
  for (const Value* value : model.state) {
    const int slot = static_cast<int>(program.state.size());
    state[value] = &program.buffers.emplace_back(
        Buffer{value->name, value->type.dtype, value->type.shape, Storage::kState, slot});
    program.state.push_back({state[value], weights.entry_of(*value)->slot});
  }
  std::vector<Unsupported> unsupported;
  for (const Method& method : model.methods) {
    std::ranges::copy(lower_method(method, state, program, weights, options),
                      std::back_inserter(unsupported));
  }
  if (!unsupported.empty()) {
    std::set<std::string> operators;
    for (const Unsupported& each : unsupported) operators.insert(each.node->op);
    throw UnsupportedOperators(describe(unsupported, options), std::move(operators));
  }
  std::ranges::stable_sort(program.dispatch, {}, &Dispatch::op);
  return program;
}

bool has_lowering(const Node& node, const LoweringOptions& options) {
  if (!options.find_rule(node.op)) return false;
  if (!regions_of(node).empty()) return true;
  // Only the rule knows what it declines, so it runs on stand-ins, in a program that is discarded.
  Node trial = node;
  Method method{.graph = {.inputs = operands_of(node), .nodes = {&trial}}};
  if (!node.results.empty() && node.results[0]) method.graph.outputs = {node.results[0]};
  Program program{.target = options.target};
  WeightTable weights(program);
  Builder builder(program, program.functions.emplace_back(), weights);
  GraphLowering graph(method, builder, {.find_rule = options.find_rule, .standalone = true});
  for (const Value* operand : method.graph.inputs) {
    graph.define(*operand, builder.allocate(operand->type.dtype, operand->type.shape).tensor());
  }
  try {
    graph.lower_nodes(method.graph);
  } catch (const InternalError&) {
    // The graph passes have yet to establish what rules rely on. A real fault will show again.
    return true;
  }
  return graph.unsupported().empty();
}

bool derive_layouts(Node& node, const LoweringOptions& options) try {
  const Rule* rule = options.find_rule(node.op);
  if (rule == nullptr) return false;
  Method method{.graph = {.inputs = operands_of(node), .nodes = {&node}, .outputs = node.results}};
  std::erase(method.graph.outputs, nullptr);
  Program program{.target = options.target};
  WeightTable weights(program);
  Builder builder(program, program.functions.emplace_back(), weights);
  GraphLowering graph(method, builder, {.find_rule = options.find_rule, .standalone = true});
  for (const Value* result : method.graph.outputs) {
    for (const Symbol symbol : element_count(result->type.shape).symbols())
      builder.mark_bound(symbol);
  }
  const Buffer* first = nullptr;
  for (const Value* operand : method.graph.inputs) {
    Strided stand_in = builder.allocate(operand->type.dtype, operand->type.shape);
    stand_in.strides = operand->strides;
    stand_in.offset = operand->storage_offset;
    graph.define(*operand, stand_in.tensor());
    if (operand == method.graph.inputs[0]) first = stand_in.buffer;
  }
  Operator op(graph, node, builder);
  const std::vector<Tensor> results = (*rule)(op).tensors;
  for (std::size_t k = 0; k < node.results.size(); ++k) {
    Value* value = node.results[k];
    if (value == nullptr) continue;
    value->strides.clear();
    if (k >= results.size() || !results[k]) continue;
    value->type.shape = results[k].shape();
    const std::optional<Strided> view = find_strided(results[k]);
    if (!view || view->buffer != first) continue;
    value->strides = view->strides;
    value->storage_offset = view->offset;
  }
  return true;
} catch (const Declined&) {
  return false;
}

}  // namespace ingot::compiler
