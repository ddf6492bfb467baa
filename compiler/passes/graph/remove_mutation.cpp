// Turns a graph that writes in place into a pure one.
//
// Every recorded value is either a base, which owns memory, or a chain of views of one. A write
// gives the base new contents; a view whose base has changed since it was computed is computed
// again.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/operators/aliasing.h"
#include "compiler/operators/node_queries.h"
#include "compiler/operators/pure_overload.h"
#include "compiler/passes/graph/doubtful_copies.h"
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/passes/graph/running_statistics.h"
#include "compiler/passes/graph/state.h"
#include "compiler/passes/graph/view_replay.h"

namespace ingot::compiler {
namespace {

/// Makes an operator that changes a tensor's shape rather than its elements an ordinary view. The
/// graph names the tensor by the node's result from then on.
void rebind_in_place_view(Node& node, const Schema& schema) {
  Value* self = first_operand(node);
  const bool resizes = is_aten(node, {"resize_", "resize_as_"});
  const Sym elements = element_count(self->type.shape);
  if (has_trait(node, kMarksInPlace)) {
    node.op = "aten.alias.default";
    node.arguments = {{"self", self}};
  } else if (resizes && elements == 0 && self->producer != nullptr &&
             operands_of(*self->producer).empty()) {
    // A new, empty tensor has no memory that another could share.
    const TensorType& type = node.results[0]->type;
    node.op = "aten.empty.memory_format";
    node.arguments =
        with_defaults(node.op, {{"size", integers(type.shape)}, {"dtype", type.dtype}});
  } else if (resizes && known_le(element_count(node.results[0]->type.shape), elements)) {
    const Value& result = *node.results[0];
    node.op = "aten.as_strided.default";
    node.arguments = with_defaults(node.op, {{"self", self},
                                             {"size", integers(result.type.shape)},
                                             {"stride", integers(result.strides)}});
  } else {
    const Schema* pure = pure_overload(schema);
    if (pure == nullptr || pure->returns[0].alias_set.empty()) {
      refuse_at(node.origin, fmt::format("{} gives a tensor other memory, which is not supported; "
                                         "create a new tensor instead",
                                         node.op));
    }
    retarget(node, schema, *pure);
  }
}

void insert(std::vector<Value*>& values, std::ptrdiff_t position, const std::vector<Value*>& more) {
  values.insert(values.begin() + position, more.begin(), more.end());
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
    const Graph* writable_in;  ///< Null for the input of a loop's region.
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
    doubtful_.note_read(builder, base_of(value));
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
      refuse_at(
          builder.origin,
          fmt::format("a loop writes to {} in its condition, or while it carries or slices it; "
                      "write to a clone instead",
                      base_of(target)->name));
    }
    Value* contents = source;
    for (Value* at = target; views_.contains(at);) {
      std::vector<const ViewStep*> chain;
      for (; views_.contains(at) && !reinterprets(views_.at(at).step); at = chain.back()->parent) {
        chain.push_back(&views_.at(at).step);
      }
      if (chain.empty()) {
        const ViewStep& step = views_.at(at).step;
        at = step.parent;
        contents = emit_inverse(builder, step, contents, read(builder, at));
      } else {
        std::ranges::reverse(chain);
        contents = emit_write(builder, read(builder, at), contents, chain);
      }
    }
    doubtful_.note_write(builder, base_of(target), scopes_.size() > 1);
    base.contents = contents;
    base.version = ++versions_;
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
      const StorageWindow window{value->type.shape, value->strides, value->storage_offset};
      define_view({.value = value, .parent = base_of(alias->source), .window = window}, value);
    }
  }

  /// Appends the node, reading the present contents of its operands.
  void append(GraphBuilder& builder, Node& node) {
    for_each_operand(node, [&](Value*& operand) { operand = read(builder, operand); });
    builder.nodes.push_back(&node);
  }

  /// The bases that exist before a branch or loop and that it writes.
  std::vector<Value*> bases_written_by(const Node& node) const {
    std::vector<Value*> written;
    for (const Graph* region : regions_of(node)) {
      for (Value* target : written_tensors(*region)) {
        Value* base = base_of(target);
        if (bases_.contains(base) && std::ranges::count(written, base) == 0)
          written.push_back(base);
      }
    }
    return written;
  }

  /// Makes the region return the contents of `written`, and take them too if it is a loop's. They
  /// go in at `position`.
  void rewrite_region(const Node& node, Graph& region, const std::vector<Value*>& written,
                      std::ptrdiff_t position) {
    const Argument* condition = node.find("condition");
    const bool is_condition = condition != nullptr && *condition == Argument(&region);
    std::vector<Base> outside;
    std::vector<Value*> inputs;
    for (Value* value : written) {
      Base& base = bases_.at(value);
      outside.push_back(base);
      base.writable_in = is_condition ? nullptr : &region;
      if (node.op == "ingot.cond") continue;
      base.contents = inputs.emplace_back(store_.make_value(value->name, value->type));
      base.version = ++versions_;
    }
    if (!is_condition) insert(region.outputs, position, written);
    rewrite(region);
    if (!inputs.empty()) insert(region.inputs, position, inputs);
    for (std::size_t i = 0; i < written.size(); ++i) bases_.at(written[i]) = outside[i];
  }

  void rewrite_control_flow(GraphBuilder& builder, Node& node) {
    const std::vector<Value*> written = bases_written_by(node);
    const auto is_mark = [](const NamedArgument& argument) { return argument.name == "is_vmap"; };
    if (std::erase_if(node.arguments, is_mark) > 0 && !written.empty()) {
      // Eager writes once for all the rows, and a loop would write once for each.
      refuse_at(node.origin,
                fmt::format(
                    "a function under vmap writes to {}, which is not batched; write to it outside",
                    written[0]->name));
    }
    std::ptrdiff_t position = std::ssize(node.results);
    if (node.op != "ingot.cond") {
      std::vector<Value*> carried = tensors_argument(node, "carried");
      position = std::ssize(carried);
      insert(carried, position, written);
      set_argument(node, "carried", carried);
    }
    append(builder, node);
    for (Graph* region : regions_of(node)) rewrite_region(node, *region, written, position);
    for (std::size_t i = 0; i < node.results.size(); ++i) define_result(node, i, std::nullopt);

    std::vector<Value*> results;
    for (Value* base : written) {
      results.push_back(store_.make_value(base->name, base->type));
      results.back()->producer = &node;
      write(builder, base, results.back());
    }
    insert(node.results, position, results);
  }

  void rewrite_pure(GraphBuilder& builder, Node& node) {
    std::vector<std::optional<Alias>> aliases;
    for (std::size_t i = 0; i < node.results.size(); ++i) aliases.push_back(alias_of(node, i));
    if (const Expr is_view = when_copy_is_view(node); !is_false(is_view))
      doubtful_.add(node, node.results[0], base_of(first_operand(node)), is_view);
    append(builder, node);
    for (std::size_t i = 0; i < node.results.size(); ++i) define_result(node, i, aliases[i]);
  }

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
      Value* target = is_target ? annotated_source(node, i) : nullptr;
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

  /// `name`, if there is one, is what the graph calls `target` afterwards.
  void store_result(GraphBuilder& builder, Value* target, Value* contents, Value* name) {
    if (contents->type == target->type) {
      write(builder, target, contents);
      if (name != nullptr) same_[name] = identify(target);
      return;
    }
    // An `out` of another size gets new memory, which only its new name can see.
    if (base_of(target)->producer == nullptr) {
      refuse_at(builder.origin, fmt::format("{} would have to be resized", base_of(target)->name));
    }
    bases_[name] = {contents, scopes_.back()};
  }

  void rewrite_node(GraphBuilder& builder, Node& node) {
    builder.origin = node.origin;
    if (!regions_of(node).empty()) return rewrite_control_flow(builder, node);
    const Schema* schema = find_schema(node.op);
    if (schema != nullptr && is_in_place_view(node, *schema)) {
      if (!is_aten(node, {"lift_fresh"})) rebind_in_place_view(node, *schema);
    } else if (schema != nullptr && !written_operands(node, *schema).empty()) {
      return rewrite_writing(builder, node, *schema);
    }
    if (has_trait(node, kIndexesStorage)) return rewrite_strided(builder, node);
    rewrite_pure(builder, node);
  }

  void rewrite(Graph& graph) {
    for (Value* input : graph.inputs) bases_[input] = {input, scopes_.empty() ? &graph : nullptr};
    scopes_.push_back(&graph);
    const std::vector<Node*> recorded = std::exchange(graph.nodes, {});
    GraphBuilder builder{store_, graph.nodes, {}};
    for (Node* node : recorded) rewrite_node(builder, *node);
    for (Value*& output : graph.outputs) output = read(builder, output);
    scopes_.pop_back();
  }

  GraphStore& store_;
  Method& method_;
  std::vector<const Graph*> scopes_;
  int versions_ = 0;
  DoubtfulCopies doubtful_;
  // All keyed by recorded values.
  std::unordered_map<const Value*, Value*> same_;
  std::unordered_map<const Value*, Base> bases_;
  std::unordered_map<const Value*, View> views_;
};

}  // namespace

void remove_mutation(Model& model) {
  for (Method& method : model.methods) {
    if (const Node* node = find_reliance_on_false_layout(method.graph)) {
      refuse_at(node->origin,
                fmt::format("{} depends on the strides of a result of rrelu, which export "
                            "records wrongly; give rrelu a contiguous input",
                            node->op));
    }
    split_off_running_statistics(model.store, method.graph);
    MutationRemover(model.store, method).run();
  }
  declare_state(model);
  model.is_pure = true;
}

}  // namespace ingot::compiler
