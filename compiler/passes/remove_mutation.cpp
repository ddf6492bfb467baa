// Turns a graph that writes in place into a pure one.
//
// Every recorded value is either a base, which owns memory, or a chain of views of one. A write
// gives the base new contents; a view whose base has changed since it was computed is computed
// again.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/error.h"
#include "compiler/passes/aliasing.h"
#include "compiler/passes/graph_passes.h"
#include "compiler/passes/node_queries.h"
#include "compiler/passes/pure_overload.h"
#include "compiler/passes/running_statistics.h"
#include "compiler/passes/view_replay.h"

namespace ingot::compiler {
namespace {

[[noreturn]] void refuse(const Origin& origin, std::string_view what) {
  throw UserError(fmt::format("{}: {}", to_string(origin), what));
}

/// Makes an operator that changes a tensor's shape rather than its elements an ordinary view. The
/// graph names the tensor by the node's result from then on.
void rebind_in_place_view(Node& node, const Schema& schema) {
  Value* self = first_operand(node);
  const bool keeps_elements =
      is_aten(node, {"resize_", "resize_as_"}) &&
      element_count(node.results[0]->type.shape) == element_count(self->type.shape);
  if (is_aten(node, {"detach_", "requires_grad_"})) {
    node.op = "aten.alias.default";
    node.arguments = {{"self", self}};
  } else if (keeps_elements) {
    const Value& result = *node.results[0];
    node.op = "aten.as_strided.default";
    node.arguments = with_defaults(node.op, {{"self", self},
                                             {"size", integers(result.type.shape)},
                                             {"stride", integers(result.strides)}});
  } else {
    const Schema* pure = pure_overload(schema);
    if (pure == nullptr || pure->returns[0].alias_set.empty()) {
      refuse(node.origin, fmt::format("{} gives a tensor other memory, which is not supported; "
                                      "create a new tensor instead",
                                      node.op));
    }
    retarget(node, schema, *pure);
  }
}

class MutationRemover {
 public:
  MutationRemover(GraphStore& store, Method& method) : store_(store), method_(method) {}

  void run() {
    rewrite(method_.graph);
    GraphBuilder builder{store_, method_.graph.nodes, {}};
    scopes_ = {&method_.graph};
    std::unordered_set<const Value*> listed;
    for (Mutation& mutation : method_.mutations) {
      mutation.final_value = read(builder, mutation.final_value);
      listed.insert(mutation.target);
    }
    for (Value* input : method_.graph.inputs) {
      const Base& base = bases_.at(input);
      if (base.version > 0 && !listed.contains(input)) {
        method_.mutations.push_back({input, base.contents});
      }
    }
  }

 private:
  struct Base {
    Value* contents;
    const Graph* writable_in;  ///< Null for the input of a region.
    int version = 0;
  };

  struct View {
    ViewStep step;
    Value* base;
    /// What it held at `version` of the base, defined in `scope`.
    Value* contents;
    int version;
    const Graph* scope;
  };

  /// The first name of the tensor.
  Value* identify(Value* value) const {
    const auto found = same_.find(value);
    return found == same_.end() ? value : found->second;
  }

  Value* base_of(Value* value) const {
    const auto view = views_.find(value = identify(value));
    return view == views_.end() ? value : view->second.base;
  }

  void remember(View& view, Value* contents) {
    view.contents = contents;
    view.version = bases_.at(view.base).version;
    view.scope = scopes_.back();
  }

  Value* read(GraphBuilder& builder, Value* value) {
    const auto found = views_.find(value = identify(value));
    if (found == views_.end()) return bases_.at(value).contents;
    View& view = found->second;
    if (view.version != bases_.at(view.base).version ||
        std::ranges::find(scopes_, view.scope) == scopes_.end()) {
      remember(view, emit_view(builder, view.step, read(builder, view.step.parent)));
    }
    return view.contents;
  }

  void write(GraphBuilder& builder, Value* target, Value* source) {
    target = identify(target);
    Base& base = bases_.at(base_of(target));
    if (base.writable_in != scopes_.back()) {
      refuse(builder.origin, fmt::format("a branch or loop writes to {}, which it did not create; "
                                         "return the new value instead",
                                         base_of(target)->name));
    }
    Value* contents = source;
    for (Value* at = target; views_.contains(at);) {
      std::vector<const ViewStep*> chain;
      for (; views_.contains(at) && !reinterprets(views_.at(at).step); at = chain.back()->parent) {
        chain.push_back(&views_.at(at).step);
      }
      if (chain.empty()) {
        contents = emit_inverse(builder, views_.at(at).step, contents);
        at = views_.at(at).step.parent;
      } else {
        std::ranges::reverse(chain);
        contents = emit_write(builder, read(builder, at), contents, chain);
      }
    }
    base.contents = contents;
    ++base.version;
    if (views_.contains(target)) remember(views_.at(target), source);
  }

  void define_base(Value* value) { bases_[value] = {value, scopes_.back()}; }

  void define_view(ViewStep step, Value* contents) {
    Value* base = base_of(step.parent);
    const Value* value = step.value;
    remember(views_[value] = {.step = std::move(step), .base = base}, contents);
  }

  void define_result(const Node& node, std::size_t index, const std::optional<Alias>& alias) {
    Value* value = node.results[index];
    if (value == nullptr) return;
    if (!alias) {
      define_base(value);
    } else if (alias->kind == Alias::Kind::kSame) {
      same_[value] = identify(alias->source);
    } else if (alias->kind == Alias::Kind::kView && can_replay(node)) {
      define_view({value, identify(alias->source), &node, index}, value);
    } else {
      const Window window{value->type.shape, value->strides, value->storage_offset};
      define_view({.value = value, .parent = base_of(alias->source), .window = window}, value);
    }
  }

  /// Appends the node, reading the present contents of its operands.
  void append(GraphBuilder& builder, Node& node) {
    for_each_operand(node, [&](Value*& operand) { operand = read(builder, operand); });
    for (Graph* region : regions_of(node)) rewrite(*region);
    builder.nodes.push_back(&node);
  }

  void rewrite_pure(GraphBuilder& builder, Node& node) {
    std::vector<std::optional<Alias>> aliases;
    for (std::size_t i = 0; i < node.results.size(); ++i) aliases.push_back(alias_of(node, i));
    append(builder, node);
    for (std::size_t i = 0; i < node.results.size(); ++i) define_result(node, i, aliases[i]);
  }

  /// These index the storage rather than their operand.
  void rewrite_strided(GraphBuilder& builder, const Node& node) {
    Value* self = first_operand(node);
    Value* result = node.results[0];
    if (is_aten(node, {"as_strided_scatter"})) {
      Value* source = tensor_argument(node, "src");
      const ViewStep step{
          .value = source, .parent = self, .window = window_of(node, source->type.shape)};
      Value* contents = emit_write(builder, read(builder, self), read(builder, source), {&step});
      bases_[result] = {contents, scopes_.back()};
      return;
    }
    const ViewStep step{
        .value = result, .parent = base_of(self), .window = window_of(node, result->type.shape)};
    Value* contents = emit_view(builder, step, read(builder, step.parent));
    if (is_aten(node, {"as_strided_copy"})) {
      bases_[result] = {contents, scopes_.back()};
    } else {
      define_view(step, contents);
    }
  }

  void rewrite_writing(GraphBuilder& builder, Node& node, const Schema& schema) {
    const std::vector<Value*> targets = written_operands(node, schema);
    const Schema* pure = pure_overload(schema);

    // A result that is a written operand is just another name for it.
    std::unordered_map<const Value*, Value*> renamed;
    std::vector<Value*> results;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      Value* result = node.results[i];
      const bool is_target = schema.returns.size() == node.results.size() &&
                             schema.returns[i].is_written && result != nullptr;
      Value* target = is_target ? written_source(node, schema, i) : nullptr;
      if (target != nullptr) renamed[target] = result;
      if (target == nullptr || pure == nullptr) results.push_back(result);
      if (target == nullptr && result != nullptr) define_base(result);
    }
    const std::size_t first_new = results.size();
    for (Value* target : targets) {
      const Value* named = renamed.contains(target) ? renamed.at(target) : target;
      results.push_back(store_.make_value(named->name, named->type));
      results.back()->producer = &node;
    }
    if (pure != nullptr) retarget(node, schema, *pure);
    node.results = results;
    append(builder, node);

    for (std::size_t i = 0; i < targets.size(); ++i) {
      const auto name = renamed.find(targets[i]);
      store_result(builder, targets[i], results[first_new + i],
                   name == renamed.end() ? nullptr : name->second);
    }
  }

  static Value* written_source(const Node& node, const Schema& schema, std::size_t result) {
    const auto parameter = std::ranges::find(schema.parameters, schema.returns[result].alias_set,
                                             &Parameter::alias_set);
    return parameter == schema.parameters.end() ? nullptr : tensor_argument(node, parameter->name);
  }

  /// `name`, if there is one, is what the graph calls `target` afterwards.
  void store_result(GraphBuilder& builder, Value* target, Value* contents, Value* name) {
    if (contents->type == target->type) {
      write(builder, target, contents);
      if (name != nullptr) same_[name] = identify(target);
      return;
    }
    // An `out` of another size gets new memory, which only its new name can see.
    if (base_of(target)->producer == nullptr) {
      refuse(builder.origin, fmt::format("{} would have to be resized", base_of(target)->name));
    }
    bases_[name] = {contents, scopes_.back()};
  }

  void rewrite_node(GraphBuilder& builder, Node& node) {
    builder.origin = node.origin;
    const Schema* schema = find_schema(node.op);
    if (schema != nullptr &&
        (schema->is_inplace_view || is_aten(node, {"detach_", "requires_grad_"}))) {
      if (!is_aten(node, {"lift_fresh"})) rebind_in_place_view(node, *schema);
    } else if (schema != nullptr && !written_operands(node, *schema).empty()) {
      return rewrite_writing(builder, node, *schema);
    }
    if (is_aten(node, {"as_strided", "as_strided_copy", "as_strided_scatter", "_reshape_alias"})) {
      return rewrite_strided(builder, node);
    }
    rewrite_pure(builder, node);
  }

  void rewrite(Graph& graph) {
    for (Value* input : graph.inputs) bases_[input] = {input, scopes_.empty() ? &graph : nullptr};
    scopes_.push_back(&graph);
    const std::vector<Node*> recorded = std::exchange(graph.nodes, {});
    GraphBuilder builder{store_, graph.nodes, {}};
    for (Node* node : recorded) {
      const std::vector<Node*> updates = split_off_running_statistics(store_, *node);
      rewrite_node(builder, *node);
      for (Node* update : updates) rewrite_node(builder, *update);
    }
    for (Value*& output : graph.outputs) output = read(builder, output);
    scopes_.pop_back();
  }

  GraphStore& store_;
  Method& method_;
  std::vector<const Graph*> scopes_;
  // All keyed by recorded values.
  std::unordered_map<const Value*, Value*> same_;
  std::unordered_map<const Value*, Base> bases_;
  std::unordered_map<const Value*, View> views_;
};

void mark_mutated_ports(Method& method) {
  std::unordered_set<const Value*> targets;
  for (const Mutation& mutation : method.mutations) targets.insert(mutation.target);
  auto input = method.graph.inputs.begin();
  for (Port& port : method.signature.inputs) {
    if (port.kind == Port::Kind::kTensor) port.is_mutated = targets.contains(*input++);
  }
}

/// The addresses from a stored tensor's first byte to just after its last.
struct Extent {
  const std::byte *begin, *end;
  const Value* value;
};

Extent extent_of(const StoredTensor& tensor) {
  const Value& value = *tensor.value;
  Sym span = 1;
  for (std::size_t dim = 0; dim < value.strides.size(); ++dim) {
    span += (value.type.shape[dim] - 1) * value.strides[dim];
  }
  const std::int64_t size = size_of(value.type.dtype);
  const std::byte* begin = tensor.storage.data() + *value.storage_offset.constant() * size;
  return {begin, begin + *span.constant() * size, &value};
}

/// Each piece of state gets memory of its own, so a write must not be meant to show in another.
void check_state_is_unshared(const Model& model, const std::unordered_set<const Value*>& state) {
  std::unordered_set<const Value*> used;
  for (const Method& method : model.methods) {
    for (const auto& [value, users] : users_in(method)) used.insert(value);
  }
  std::vector<Extent> extents;
  for (const StoredTensor& tensor : model.tensors) {
    if (element_count(tensor.value->type.shape) == 0) continue;
    if (used.contains(tensor.value) || state.contains(tensor.value)) {
      extents.push_back(extent_of(tensor));
    }
  }
  std::ranges::stable_sort(extents, std::less(), &Extent::begin);
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents) {
    if (furthest != nullptr && std::less()(extent.begin, furthest->end) &&
        (state.contains(extent.value) || state.contains(furthest->value))) {
      throw UserError(fmt::format(
          "{} and {} share memory, and the model writes to one of them; clone one before exporting",
          furthest->value->name, extent.value->name));
    }
    if (furthest == nullptr || std::less()(furthest->end, extent.end)) furthest = &extent;
  }
}

}  // namespace

void remove_mutation(Model& model) {
  std::unordered_set<const Value*> targets;
  for (Method& method : model.methods) {
    MutationRemover(model.store, method).run();
    mark_mutated_ports(method);
    for (const Mutation& mutation : method.mutations) targets.insert(mutation.target);
  }
  model.state.clear();
  for (const StoredTensor& tensor : model.tensors) {
    if (targets.contains(tensor.value)) model.state.push_back(tensor.value);
  }
  check_state_is_unshared(model, targets);
  model.is_pure = true;
}

}  // namespace ingot::compiler
