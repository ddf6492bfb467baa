#include "compiler/lowering/graph_lowering.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "compiler/aten/quantization.h"
#include "compiler/ir/error.h"
#include "compiler/ir/loop_queries.h"
#include "compiler/lowering/libtorch_call.h"

namespace ingot::compiler {
namespace {

/// Beyond this many nodes a fused loop spills registers, and is no pleasure to read.
constexpr int kMaxFusedNodes = 120;

std::vector<Value*> distinct_operands(const Node& node) {
  std::vector<Value*> distinct;
  for (Value* operand : operands_of(node)) {
    if (std::ranges::count(distinct, operand) == 0) distinct.push_back(operand);
  }
  return distinct;
}

int count_nodes(Expr value) {
  int count = 0;
  visit(value, [&](Expr) { ++count; });
  return count;
}

bool reads(Expr value, const Buffer* buffer) {
  return std::ranges::any_of(loads_in(value), [&](Expr read) { return read->buffer == buffer; });
}

/// Whether `result` is as much work as `source`, so that it only picks from its elements.
bool only_rearranges(const Tensor& result, const Tensor& source) {
  if (!result || result.dtype() != source.dtype()) return false;
  if (result.body()->op != source.body()->op) return false;
  return count_nodes(result.body()) <= count_nodes(source.body());
}

std::string missing_rule(const Node& node) {
  const bool is_dynamic = std::ranges::any_of(operands_of(node), [](const Value* operand) {
    return !element_count(operand->type.shape).constant();
  });
  return fmt::format("Ingot has no code for it, and cannot build it from other operators{}",
                     is_dynamic ? " at dynamic sizes" : "");
}

}  // namespace

GraphLowering::GraphLowering(const Method& method, Builder& builder, const LoweringOptions& options)
    : builder_(builder), options_(options) {
  std::unordered_map<const Value*, const Graph*> homes;
  count_uses(method.graph, homes);
  for (const Mutation& mutation : method.mutations) {
    ++uses_[mutation.final_value].total;
    uses_[mutation.final_value].is_pinned = true;
  }
}

void GraphLowering::count_uses(const Graph& graph,
                               std::unordered_map<const Value*, const Graph*>& homes) {
  const auto use = [&](const Value* value, bool is_output) {
    // A region may run many times, and must not compute again what comes from outside it.
    const bool is_captured = homes[value] != &graph;
    Uses& uses = uses_[value];
    uses.total += is_captured ? 2 : 1;
    ++uses.remaining;
    uses.is_pinned |= is_captured || is_output;
  };
  for (const Value* input : graph.inputs) homes[input] = &graph;
  for (const Node* node : graph.nodes) {
    for (const Value* operand : distinct_operands(*node)) use(operand, false);
    for (const Graph* region : regions_of(*node)) count_uses(*region, homes);
    for (const Value* result : node->results) homes[result] = &graph;
  }
  for (const Value* output : graph.outputs) use(output, true);
}

void GraphLowering::define(const Value& value, Tensor tensor) {
  bindings_[&value] = {std::move(tensor), {}, definitions_++};
}

Tensor GraphLowering::tensor_of(const Value& value) {
  if (value.scalar) return Tensor::scalar(value.scalar);
  if (const auto found = bindings_.find(&value); found != bindings_.end())
    return found->second.tensor;
  invariant(value.is_weight, "%" + value.name + " has not been lowered");
  const Shape& shape = value.type.shape;
  return Strided{builder_.weights().entry_of(value), 0, shape, row_major_strides(shape)}.tensor();
}

void GraphLowering::attribute_to(const Value& value) {
  builder_.provenance().begin({{}, value.producer ? value.producer->origin : Origin(), value.name});
  if (const auto found = bindings_.find(&value); found != bindings_.end()) {
    builder_.provenance().add_operand(found->second.tensor.body(), found->second.pending);
  }
}

void GraphLowering::lower_nodes(const Graph& graph) {
  for (const Node* node : graph.nodes) lower_node(*node);
}

std::vector<Tensor> GraphLowering::lower_region(const Graph& region,
                                                const std::vector<Tensor>& inputs) {
  invariant(inputs.size() == region.inputs.size(), "a region gets the wrong number of inputs");
  // What the region stores of outer values may not have been computed after it.
  auto outer = bindings_;
  const auto uses = uses_;
  const ProvenanceTracker provenance = builder_.provenance();
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    define(*region.inputs[k], conform(*region.inputs[k], inputs[k]));
  }
  lower_nodes(region);
  builder_.provenance() = provenance;
  std::vector<Tensor> outputs;
  for (const Value* output : region.outputs) {
    outputs.push_back(tensor_of(*output));
    if (bindings_.contains(output)) {
      builder_.provenance().add_operand(outputs.back().body(), bindings_[output].pending);
    }
  }
  bindings_ = std::move(outer);
  uses_ = uses;
  return outputs;
}

void GraphLowering::detach_readers(const Value& value) {
  const std::optional<Strided> view = find_strided(tensor_of(value));
  if (!view || view->buffer->storage == Storage::kWeight) return;
  std::vector<Binding*> readers;
  for (auto& [other, binding] : bindings_) {
    if (other == &value || !reads(binding.tensor.body(), view->buffer)) continue;
    if (binding.tensor.elements().hint() >= element_count(view->shape).hint()) continue;
    readers.push_back(&binding);
    detached_.emplace_back(other, binding);
  }
  std::ranges::sort(readers, {}, &Binding::sequence);
  for (Binding* reader : readers) {
    builder_.provenance().add_operand(reader->tensor.body(), std::exchange(reader->pending, {}));
    reader->tensor = builder_.copy_of(reader->tensor).tensor();
  }
}

void GraphLowering::lower_node(const Node& node) {
  if (const std::optional<std::string> reason = dispatch(node)) {
    // Carrying on with stand-ins lets one run report every such node.
    unsupported_.push_back({&node, *reason});
    define_placeholders(node);
  }
  for (const Value* operand : distinct_operands(node)) {
    Uses& uses = uses_[operand];
    if (--uses.remaining == 0 && !uses.is_pinned) bindings_.erase(operand);
  }
}

const KernelBinding* GraphLowering::kernel_of(const Node& node) const {
  const bool is_bound = options_.kernels != nullptr && options_.kernels->contains(node.op);
  return is_bound ? &options_.kernels->at(node.op) : nullptr;
}

std::optional<std::string> GraphLowering::dispatch(const Node& node) {
  if (const KernelBinding* kernel = kernel_of(node)) {
    return try_rule(node, [&](Operator& op) { return call_user_kernel(op, *kernel); });
  }
  const Rule* rule = options_.find_rule(node.op);
  std::optional<std::string> reason = rule ? try_rule(node, *rule) : missing_rule(node);
  if (!reason) return reason;
  const Schema* schema = find_schema(node.op);
  if (!schema && !rule) {
    return "it has no implementation; `ingot inspect` prints a stub for --kernels, or name its "
           "library with --op-library";
  }
  if (options_.standalone && !rule && !node.op.starts_with("aten.")) {
    return "`ingot inspect --standalone` prints a stub for --kernels";
  }
  if (!schema || options_.standalone || is_quantization_operator(node.op)) return reason;
  return try_rule(node, [&](Operator& op) { return call_libtorch(op, *schema); });
}

std::optional<std::string> GraphLowering::try_rule(const Node& node, const Rule& rule) {
  const bool has_name = !node.results.empty() && node.results[0];
  builder_.provenance().begin({{std::string(Operator(*this, node, builder_).name())},
                               node.origin,
                               has_name ? node.results[0]->name : "temporary"});
  for (const Value* operand : distinct_operands(node)) {
    const auto found = bindings_.find(operand);
    if (found == bindings_.end()) continue;
    builder_.provenance().add_operand(found->second.tensor.body(), found->second.pending);
  }
  const Builder::Checkpoint checkpoint = builder_.checkpoint();
  detached_.clear();
  std::string reason;
  try {
    apply_rule(node, rule);
    return std::nullopt;
  } catch (const Declined& declined) {
    reason = declined.reason;
  } catch (const std::out_of_range&) {
    reason = "an argument has fewer dimensions or entries than the rule needs";
  } catch (const InternalError& error) {
    throw InternalError(fmt::format("{}, while lowering {}", error.what(), to_string(node)));
  }
  builder_.roll_back(checkpoint);
  for (; !detached_.empty(); detached_.pop_back()) {
    bindings_[detached_.back().first] = detached_.back().second;
  }
  return reason;
}

Dispatch::Kind GraphLowering::kind_of(const Node& node, const std::vector<Tensor>& results,
                                      std::size_t first_step) {
  if (kernel_of(node)) return Dispatch::Kind::kUserKernel;
  const auto emitted = std::span(builder_.steps()).subspan(first_step);
  for (const Step& step : emitted) {
    if (std::holds_alternative<LibtorchCall>(step.action)) return Dispatch::Kind::kLibtorch;
    if (std::holds_alternative<Call>(step.action)) return Dispatch::Kind::kKernel;
  }
  const std::vector<Value*> operands = operands_of(node);
  const bool is_view = emitted.empty() && !results.empty() && !operands.empty() &&
                       std::ranges::all_of(results, [&](const Tensor& result) {
                         return only_rearranges(result, tensor_of(*operands[0]));
                       });
  return is_view ? Dispatch::Kind::kView : Dispatch::Kind::kLoops;
}

void GraphLowering::apply_rule(const Node& node, const Rule& rule) {
  const std::size_t first_step = builder_.steps().size();
  Operator op(*this, node, builder_);
  const std::vector<Tensor> results = rule(op).tensors;
  const Dispatch::Kind kind = kind_of(node, results, first_step);

  for (std::size_t k = 0; k < node.results.size(); ++k) {
    const Value* value = node.results[k];
    const bool is_given = k < results.size() && results[k];
    if (!value || (!is_given && !is_used(*value))) continue;
    if (!is_given) decline(fmt::format("result {} is not supported", k));
    if (value->scalar) {
      bind_scalar(*value, results[k]);
      continue;
    }
    Tensor tensor = conform(*value, results[k]);
    if (!is_used(*value)) continue;
    // Its checks may end up in the step of any later operator.
    tensor = {tensor.dtype(), tensor.shape(), [&](const Indices&) {
                return replace(tensor.body(), blaming(describe(node.origin)));
              }};
    if (tensor.body()->has_reduction || count_nodes(tensor.body()) > kMaxFusedNodes) {
      tensor = builder_.realize(tensor);
    } else if (uses_[value].total > 1) {
      tensor = builder_.reused(tensor);
    }
    define(*value, tensor);
    if (find_strided(tensor)) continue;
    Provenance& pending = bindings_[value].pending;
    pending = builder_.provenance().of({tensor.body()});
    if (kind != Dispatch::Kind::kView) continue;
    const Value* source = operands_of(node)[0];
    pending = bindings_.contains(source) ? bindings_[source].pending : Provenance();
  }
  count_dispatch(node, kind);
}

Tensor GraphLowering::conform(const Value& value, const Tensor& tensor) {
  const Shape& recorded = value.type.shape;
  const auto mismatch = [&] {
    decline(fmt::format("Ingot derives the shape {} where the archive records {}",
                        to_string(tensor.shape()), to_string(recorded)));
  };
  if (std::ssize(recorded) != tensor.rank()) mismatch();
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (builder_.bind_if_new(recorded[dim], tensor.size(dim))) continue;
    if (is_false(equal(recorded[dim], tensor.size(dim)))) mismatch();
    builder_.require_equal(recorded[dim], tensor.size(dim),
                           "the sizes must relate as they did at export");
  }
  return {value.type.dtype, recorded, [&](const Indices& index) { return tensor.at(index); }};
}

void GraphLowering::bind_scalar(const Value& value, const Tensor& tensor) {
  for (const Symbol symbol : value.scalar->symbols) {
    if (builder_.is_bound(symbol)) continue;
    const Expr element = builder_.only_element(tensor);
    builder_.bind(
        symbol, cast(is_floating(value.scalar.dtype()) ? DType::kFloat64 : DType::kInt64, element));
    return;
  }
  // Export has worked out what the value must be, from an assertion on it.
  const Expr element = builder_.only_element(tensor);
  if (is_floating(element.dtype())) return;
  builder_.require(equal(cast(value.scalar.dtype(), element), value.scalar),
                   "a value that depends on data must be as it was exported");
}

void GraphLowering::count_dispatch(const Node& node, Dispatch::Kind kind) {
  std::vector<Dispatch>& table = builder_.program().dispatch;
  const std::string& op = kernel_of(node) ? kernel_of(node)->op : node.op;
  auto row =
      std::ranges::find_if(table, [&](const Dispatch& d) { return d.op == op && d.kind == kind; });
  if (row == table.end()) row = table.insert(row, {op, kind});
  ++row->count;
}

void GraphLowering::define_placeholders(const Node& node) {
  for (const Value* result : node.results) {
    if (!result) continue;
    if (result->scalar) {
      for (const Symbol symbol : result->scalar->symbols) builder_.mark_bound(symbol);
    }
    for (const Symbol symbol : element_count(result->type.shape).symbols())
      builder_.mark_bound(symbol);
    define(*result, builder_.allocate(result->type.dtype, result->type.shape).tensor());
  }
}

}  // namespace ingot::compiler
