#include "compiler/frontend/higher_order.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/frontend/functionalized.h"
#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

using ArgumentKind = exported::Argument::Kind;
using Tensors = std::vector<Value*>;

/// One call of a higher-order operator. Its inputs are positional.
class Call {
 public:
  Call(Scope& scope, const exported::Node& node)
      : scope_(scope), emitter_(scope.emitter), node_(node) {}

  /// (predicate, if_true, if_false, operands)
  void import_cond() {
    const Argument predicate = scope_.resolve(input(0));
    const std::vector<Argument> operands = flat(3);
    if (const auto* scalar = std::get_if<Expr>(&predicate); scalar && integer_value(*scalar)) {
      return scope_.define(node_.outputs, run_apart(is_true(to_bool(*scalar)) ? 1 : 2, operands));
    }
    Graph* if_true = region(1, {}, operands);
    Graph* if_false = region(2, {}, operands);
    require_fit(if_true->outputs.size() == if_false->outputs.size());
    emit("ingot.cond", {{"predicate", predicate}, {"if_true", if_true}, {"if_false", if_false}},
         *if_true);
  }

  /// (condition, body, carried, captured), then a list of what the body writes, if anything.
  void import_while() {
    const Tensors carried = tensors(2);
    const std::vector<Argument> captured = flat(3);
    Graph* condition = region(0, inputs_like(carried, {}), captured);
    Graph* body = region(1, inputs_like(carried, {}), captured);
    require_fit(condition->outputs.size() == 1 && body->outputs.size() == carried.size());
    emit("ingot.while", {{"carried", carried}, {"condition", condition}, {"body", body}}, *body);
  }

  /// (body, sliced, captured)
  void import_map() { emit_scan({}, tensors(1), flat(2)); }

  /// (body, carried, sliced, captured), with `dim` and `reverse` before the last in PyTorch 2.6.
  void import_scan() {
    const bool has_options = positional().size() == 6;
    if (has_options && (as_constant(input(3).literal) != 0 || as_constant(input(4).literal) != 0)) {
      refuse(
          "a scan in reverse or along a later dimension needs an export from PyTorch 2.7 or newer");
    }
    emit_scan(tensors(1), tensors(2), flat(has_options ? 5 : 3));
  }

  /// (combine, sequences, captured). It is a scan that starts from the first row.
  void import_associative_scan() {
    Tensors firsts, rests;
    for (Value* sequence : tensors(1)) {
      firsts.push_back(emitter_.emit_tensor(
          "aten.select.int", {{"self", sequence}, {"dim", integer(0)}, {"index", integer(0)}},
          row_type(*sequence)));
      rests.push_back(emitter_.emit_tensor("aten.slice.Tensor",
                                           {{"self", sequence}, {"start", integer(1)}},
                                           with_rows(*firsts.back(), sequence->type.shape[0] - 1)));
    }
    Graph* body = region(0, inputs_like(firsts, rests), flat(2));
    const Tensors rows = body->outputs;
    require_fit(!rows.empty() && rows.size() == firsts.size() &&
                rows.size() == node_.outputs.size());
    body->outputs.insert(body->outputs.end(), rows.begin(), rows.end());

    Tensors results;
    for (const Tensors* like : {&firsts, &rests}) {
      for (const Value* value : *like) results.push_back(emitter_.make_value("scan", value->type));
    }
    emitter_.emit("ingot.scan", {{"carried", firsts}, {"sliced", rests}, {"body", body}}, results);
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      Value* head =
          emitter_.emit_tensor("aten.unsqueeze.default", {{"self", firsts[i]}, {"dim", integer(0)}},
                               with_rows(*firsts[i], 1));
      emitter_.emit("aten.cat.default", {{"tensors", Tensors{head, results[firsts.size() + i]}}},
                    {scope_.define_result(node_.outputs[i])});
    }
  }

  /// (subgraph, identifier, operands...)
  void import_invoke_subgraph() { scope_.define(node_.outputs, run_apart(0, flat(2))); }

  /// (enabled, subgraph, operands...)
  void import_grad_mode() { scope_.define(node_.outputs, run(1, flat(2))); }

  /// (device, dtype, enabled, cache_enabled, subgraph, operands...)
  void import_autocast() {
    const bool is_on_cpu = input(0).literal == Argument("cpu");
    const auto* given = std::get_if<DType>(&input(1).literal);
    const DType dtype = given ? *given : is_on_cpu ? DType::kBFloat16 : DType::kFloat16;
    const bool is_enabled = input(2).literal == Argument(boolean(true));
    // A region may be for another device, so a disabled one must not end the outer one. Where
    // autocast has no effect, the recorded types call for no casts.
    const auto outer = emitter_.autocast;
    if (is_enabled) emitter_.autocast = dtype;
    scope_.define(node_.outputs, run(4, flat(5)));
    emitter_.autocast = outer;
  }

  /// (token, operator, arguments...). Nodes keep their order anyway, so the token has no use.
  void import_with_effects() {
    require_fit(input(1).kind == ArgumentKind::kOperator && !node_.outputs.empty());
    scope_.define(node_.outputs[0], {});
    scope_.import_call(input(1).text, Inputs(node_.inputs).subspan(2),
                       Outputs(node_.outputs).subspan(1));
  }

  void import_functionalized() { import_auto_functionalized(scope_, node_); }

 private:
  void require_fit(bool holds) const {
    require_well_formed(holds, node_.target + " has the wrong arguments or results");
  }

  const exported::Argument& input(std::size_t index) const {
    require_fit(index < node_.inputs.size());
    return node_.inputs[index].value;
  }

  /// Keyword arguments, such as `mutated_arg_indices`, only repeat what the subgraphs show.
  Inputs positional() const {
    const auto is_keyword = [](const exported::NamedArgument& input) {
      return !input.name.empty();
    };
    return {node_.inputs.begin(), std::ranges::find_if(node_.inputs, is_keyword)};
  }

  /// The positional inputs from `first` on.
  std::vector<Argument> flat(std::size_t first) {
    require_fit(first <= positional().size());
    return scope_.resolve_flat(positional().subspan(first));
  }

  Tensors tensors(std::size_t index) {
    Tensors values;
    for (const auto& item : input(index).items) values.push_back(as_tensor(scope_.resolve(item)));
    return values;
  }

  TensorType row_type(const Value& value) const {
    const Shape& shape = value.type.shape;
    require_fit(!shape.empty());
    return {value.type.dtype, Shape(shape.begin() + 1, shape.end())};
  }

  static TensorType with_rows(const Value& row, Sym count) {
    TensorType type = row.type;
    type.shape.insert(type.shape.begin(), count);
    return type;
  }

  Tensors inputs_like(const Tensors& carried, const Tensors& sliced) {
    Tensors inputs;
    for (const Value* value : carried)
      inputs.push_back(emitter_.make_value(value->name, value->type));
    for (const Value* value : sliced)
      inputs.push_back(emitter_.make_value(value->name, row_type(*value)));
    return inputs;
  }

  std::vector<Argument> run(std::size_t index, const std::vector<Argument>& operands) {
    require_fit(input(index).kind == ArgumentKind::kGraph);
    return Scope(emitter_, *input(index).graph).run(operands);
  }

  /// For a subgraph that was traced on its own: the caller has other names for its symbols.
  std::vector<Argument> run_apart(std::size_t index, const std::vector<Argument>& operands) {
    SymbolTable::Bindings outer = emitter_.symbols.bindings();
    std::vector<Argument> outputs = run(index, operands);
    emitter_.symbols.restore(std::move(outer));
    return outputs;
  }

  /// Its outputs are the subgraph's, with scalars as tensors and without those that are None.
  Graph* region(std::size_t index, const Tensors& inputs, const std::vector<Argument>& captured) {
    Graph* graph = emitter_.model.store.make_graph();
    graph->inputs = inputs;
    std::vector<Argument> operands(inputs.begin(), inputs.end());
    operands.insert(operands.end(), captured.begin(), captured.end());
    Graph* outer = std::exchange(emitter_.graph, graph);
    output_is_present_.clear();
    for (const Argument& output : run_apart(index, operands)) {
      output_is_present_.push_back(!std::holds_alternative<std::monostate>(output));
      if (output_is_present_.back()) graph->outputs.push_back(emitter_.to_tensor(output));
    }
    emitter_.graph = outer;
    return graph;
  }

  /// Gives the node a result for each output of `last`, the latest region.
  void emit(const std::string& op, std::vector<NamedArgument> arguments, const Graph& last) {
    require_fit(output_is_present_.size() == node_.outputs.size());
    Tensors results;
    std::vector<std::pair<Value*, const exported::Argument*>> scalars;
    for (std::size_t i = 0; i < node_.outputs.size(); ++i) {
      const exported::Argument& output = node_.outputs[i];
      if (!output_is_present_[i]) {
        scope_.define(output, {});
      } else if (output.kind == ArgumentKind::kName && !scope_.is_scalar(output)) {
        // A size that differs between branches inherits tracing's assumption about theirs.
        scope_.allow_small_sizes(output);
        results.push_back(scope_.define_result(output));
      } else {
        results.push_back(emitter_.make_value("scalar", last.outputs[results.size()]->type));
        if (scope_.is_scalar(output)) scalars.emplace_back(results.back(), &output);
      }
    }
    emitter_.emit(op, std::move(arguments), results);
    for (const auto& [tensor, output] : scalars) {
      emitter_.emit("aten.item.default", {{"self", tensor}}, {scope_.define_result(*output)});
    }
  }

  void emit_scan(const Tensors& carried, const Tensors& sliced,
                 const std::vector<Argument>& captured) {
    Graph* body = region(0, inputs_like(carried, sliced), captured);
    require_fit(!sliced.empty() && body->outputs.size() >= carried.size());
    emit("ingot.scan", {{"carried", carried}, {"sliced", sliced}, {"body", body}}, *body);
  }

  Scope& scope_;
  Emitter& emitter_;
  const exported::Node& node_;
  std::vector<bool> output_is_present_;  ///< For the subgraph of the latest region.
};

}  // namespace

bool import_higher_order(Scope& scope, const exported::Node& node) {
  static const std::map<std::string, void (Call::*)()> kImporters = {
      {"higher_order.associative_scan", &Call::import_associative_scan},
      {"higher_order.auto_functionalized", &Call::import_functionalized},
      {"higher_order.auto_functionalized_v2", &Call::import_functionalized},
      {"higher_order.cond", &Call::import_cond},
      {"higher_order.invoke_subgraph", &Call::import_invoke_subgraph},
      {"higher_order.map_impl", &Call::import_map},
      {"higher_order.scan", &Call::import_scan},
      {"higher_order.while_loop", &Call::import_while},
      {"higher_order.with_effects", &Call::import_with_effects},
      {"higher_order.wrap_with_autocast", &Call::import_autocast},
      {"higher_order.wrap_with_set_grad_enabled", &Call::import_grad_mode},
  };
  const auto found = kImporters.find(node.target);
  if (found == kImporters.end()) return false;
  (Call(scope, node).*found->second)();
  return true;
}

}  // namespace ingot::compiler
