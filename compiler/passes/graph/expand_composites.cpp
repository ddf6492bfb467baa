// Rewrites the long tail of PyTorch's operators in terms of those that have a lowering.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/aten/decompose.h"
#include "compiler/operators/aliasing.h"
#include "compiler/operators/node_queries.h"
#include "compiler/operators/pure_overload.h"
#include "compiler/passes/graph/convolution_gradient.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/passes/graph/simplify_graph.h"

namespace ingot::compiler {
namespace {

/// Real composites nest a few deep. An operator and its `out` overload may call each other forever.
constexpr int kMaxDepth = 12;

class Expander {
 public:
  Expander(GraphStore& store, const NativeRules& rules) : store_(store), rules_(rules) {}

  void expand(Graph& graph) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    for (Node* node : nodes) {
      for (Graph* region : regions_of(*node)) expand(*region);
      std::vector<Node*> expansion;
      if (!append_native(*node, expansion, 0)) expansion = {node};
      graph.nodes.insert(graph.nodes.end(), expansion.begin(), expansion.end());
    }
  }

 private:
  bool will_be_native(const Node& node) const {
    const Schema* schema = find_schema(node.op);
    if (schema == nullptr) return false;
    // Removing mutation turns these into plainer views.
    if (has_trait(node, kIndexesStorage | kMarksInPlace) || is_aten(node, {"lift_fresh"}))
      return true;
    const bool is_writing = has_trait(node, kWrites) && !written_operands(node, *schema).empty();
    const Schema* pure = is_writing ? pure_overload(*schema) : nullptr;
    if (pure == nullptr) return !schema->is_inplace_view && is_pure_native(node);
    if (schema->is_inplace_view && pure->returns[0].alias_set.empty()) return false;
    Node copy = node;
    retarget(copy, *schema, *pure);
    if (copy.results.empty()) copy.results = written_operands(node, *schema);
    return is_pure_native(copy);
  }

  bool is_pure_native(const Node& node) const {
    return is_simplified_away(store_, node) || rules_.accepts(node);
  }

  /// These alone call their operand by another name than their pure forms do. One that drops
  /// nothing must not count as a write.
  void append_in_place_dropout(const Node& node, std::vector<Node*>& nodes) {
    GraphBuilder builder{store_, nodes, node.origin};
    Value* self = first_operand(node);
    const std::string_view name = aten_name(node.op);
    Value* dropped = builder.call(
        fmt::format("aten.{}.default", name.substr(0, name.size() - 1)), "", self->type,
        {{"input", self}, {"p", *node.find("p")}, {"train", *node.find("train")}});
    if (is_idle_dropout(*dropped->producer)) {
      builder.define(node.results[0], "aten.alias.default", {{"self", self}});
    } else {
      builder.define(node.results[0], "aten.copy_.default", {{"self", self}, {"src", dropped}});
    }
  }

  /// A determinant also returns the factors that its gradient needs. They are those of the
  /// transpose if that saves eager a copy, which only the recorded layout tells.
  void append_with_factors(Node& node, std::vector<Node*>& nodes) {
    GraphBuilder builder{store_, nodes, node.origin};
    Value* matrix = first_operand(node);
    if (matrix->strides == row_major_strides(matrix->type.shape) && !is_complex(matrix->type.dtype))
      matrix = builder.call("aten.mT.default", "", matrix->type, {{"self", matrix}});
    const std::string factor = "aten.linalg_lu_factor_ex.default";
    const std::vector<Value*> factors = {node.results.end()[-2], node.results.back(), nullptr};
    nodes.push_back(
        store_.make_node(factor, with_defaults(factor, {{"A", matrix}}), factors, node.origin));
    std::vector<Value*> rest = node.results;
    std::fill(rest.end() - 2, rest.end(), nullptr);
    nodes.push_back(store_.make_node(node.op, node.arguments, rest, node.origin));
  }

  /// Appends native nodes that define the node's results, or returns false.
  bool append_native(Node& node, std::vector<Node*>& nodes, int depth) {
    if (is_aten(node,
                {"dropout_", "feature_dropout_", "alpha_dropout_", "feature_alpha_dropout_"})) {
      append_in_place_dropout(node, nodes);
      return true;
    }
    if (node.op == "aten.convolution_backward.default" && node.results[0] != nullptr) {
      GraphBuilder builder{store_, nodes, node.origin};
      split_input_gradient(builder, node);
      return true;
    }
    if (node.op == "aten._linalg_det.default" || node.op == "aten._linalg_slogdet.default") {
      append_with_factors(node, nodes);
      return true;
    }
    if (will_be_native(node)) {
      nodes.push_back(&node);
      return true;
    }
    const auto decomposition =
        depth < kMaxDepth ? decompose(store_, node, for_any_overload(rules_.derive)) : std::nullopt;
    const auto append = [&](Node* part) { return append_native(*part, nodes, depth + 1); };
    if (!decomposition || !std::ranges::all_of(decomposition->nodes, append)) return false;
    GraphBuilder builder{store_, nodes, node.origin};
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      if (node.results[i] == nullptr) continue;
      builder.define(node.results[i], "aten.alias.default", {{"self", decomposition->results[i]}});
    }
    return true;
  }

  GraphStore& store_;
  const NativeRules& rules_;
};

}  // namespace

DeriveLayouts for_any_overload(const DeriveLayouts& derive) {
  return [&derive](Node& node) {
    const Schema& schema = *find_schema(node.op);
    const Schema* pure = has_trait(node, kWrites) ? pure_overload(schema) : nullptr;
    Node copy = node;
    if (pure != nullptr) retarget(copy, schema, *pure);
    return derive(copy);
  };
}

void expand_composites(Model& model, const NativeRules& rules) {
  for (Method& method : model.methods) Expander(model.store, rules).expand(method.graph);
}

}  // namespace ingot::compiler
