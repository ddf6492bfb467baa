// Forward differentiation. An archive has only the primal operators, so libtorch's formulas add the
// rest.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "compiler/operators/aliasing.h"
#include "compiler/operators/node_queries.h"
#include "compiler/operators/pure_overload.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/graph_passes.h"

namespace ingot::compiler {
namespace {

constexpr const char* kAdvice = "record the function with make_fx before exporting it";

std::optional<std::int64_t> depth_of(const Node& node) {
  if (node.op != "ingot.make_dual" && node.op != "ingot.unpack_dual") return std::nullopt;
  return integer_value(scalar_argument(node, "depth"));
}

bool can_have_tangent(const Value* value) {
  return value != nullptr && !value->scalar && is_floating(real_type(value->type.dtype));
}

/// Leaves out the work on tangents that are known to be zero, as eager does. That matters to more
/// than speed, since zero times infinity is NaN.
void skip_zeros(GraphBuilder& builder, const std::vector<Node*>& nodes) {
  std::unordered_set<const Value*> zeros;
  for (Node* node : nodes) {
    if (has_trait(*node, kWrites)) zeros.clear();
    const std::vector<Value*> operands = operands_of(*node);
    const auto is_zero = [&](std::size_t k) {
      return k < operands.size() && zeros.contains(operands[k]);
    };
    const bool is_product = is_aten(*node, {"mul", "mm", "bmm", "mv", "dot", "convolution"}) &&
                            (is_zero(0) || is_zero(1)) && (operands.size() < 3 || is_zero(2));
    const bool is_linear = is_view(*node) || is_aten(*node, {"div", "neg", "clone", "_to_copy"});
    if (is_aten(*node, {"_efficientzerotensor"}) || (is_view(*node) && is_zero(0))) {
      zeros.insert(node->results.begin(), node->results.end());
    } else if (is_product || (is_linear && is_zero(0))) {
      Value* result = node->results[0];
      zeros.insert(
          builder.define(result, "aten.zeros.default",
                         {{"size", integers(result->type.shape)}, {"dtype", result->type.dtype}}));
      continue;
    }
    builder.nodes.push_back(node);
  }
}

class TangentPusher {
 public:
  TangentPusher(GraphStore& store, const DeriveLayouts& derive, std::int64_t depth)
      : store_(store), derive_(derive), depth_(depth) {}

  void run(Graph& graph) {
    find_written_bases(graph);
    for (Node* node : std::exchange(graph.nodes, {})) {
      GraphBuilder builder{store_, graph.nodes, node->origin};
      if (depth_of(*node) == depth_) {
        resolve_marker(builder, *node);
      } else {
        push_through(builder, *node);
      }
      for (Value* result : node->results) {
        if (written_bases_.contains(result) && !tangents_.contains(result))
          tangents_[result] =
              builder.call("aten.zeros_like.default", "", result->type, {{"self", result}});
      }
    }
  }

 private:
  /// A dual may be written through a view, into a tensor that had no tangent. So such a tensor gets
  /// one from the start, which its views then share.
  void find_written_bases(const Graph& graph) {
    std::unordered_set<const Value*> duals;
    std::unordered_map<const Value*, Value*> bases;
    const auto base_of = [&](Value* value) {
      return bases.contains(value) ? bases.at(value) : value;
    };
    for (const Node* node : graph.nodes) {
      for (std::size_t k = 0; k < node->results.size(); ++k) {
        if (const auto alias = alias_of(*node, k)) bases[node->results[k]] = base_of(alias->source);
      }
      const auto is_dual = [&](Value* value) { return duals.contains(base_of(value)); };
      const bool is_marker = depth_of(*node) == depth_;
      if (is_marker ? node->op != "ingot.make_dual"
                    : std::ranges::none_of(operands_of(*node), is_dual))
        continue;
      duals.insert(node->results.begin(), node->results.end());
      if (!has_trait(*node, kWrites)) continue;
      for (Value* target : written_operands(*node, *find_schema(node->op))) {
        if (!can_have_tangent(target)) continue;
        if (base_of(target)->producer == nullptr)
          refuse_at(node->origin,
                    "a function under jvp writes to an input or a buffer; write to it outside");
        duals.insert(base_of(target));
        written_bases_.insert(base_of(target));
      }
    }
  }

  void resolve_marker(GraphBuilder& builder, const Node& node) {
    Value* self = first_operand(node);
    Value* primal = builder.define(node.results[0], "aten.alias.default", {{"self", self}});
    if (node.op == "ingot.make_dual") {
      tangents_[primal] = tensor_argument(node, "tangent");
    } else if (node.results.size() > 1 && node.results[1] != nullptr) {
      const bool has_tangent = tangents_.contains(self);
      builder.define(node.results[1],
                     has_tangent ? "aten.alias.default" : "aten.zeros_like.default",
                     {{"self", has_tangent ? tangents_.at(self) : self}});
    }
  }

  bool reads_dual(const Node& node) const {
    bool found = std::ranges::any_of(operands_of(node),
                                     [&](auto* value) { return tangents_.contains(value); });
    for (const Graph* region : regions_of(node)) {
      for (const Node* inner : region->nodes) found |= reads_dual(*inner);
      for (const Value* output : region->outputs) found |= tangents_.contains(output);
    }
    return found;
  }

  void push_through(GraphBuilder& builder, Node& node) {
    const bool matters =
        has_trait(node, kWrites) || std::ranges::any_of(node.results, can_have_tangent);
    if (!matters || !reads_dual(node)) {
      for (Graph* region : regions_of(node)) run(*region);
      builder.nodes.push_back(&node);
    } else if (is_aten(node, {"index", "masked_select"})) {
      // Their sizes may depend on data, which no trace can follow.
      builder.nodes.push_back(&node);
      Node same = node;
      set_argument(same, "self", tangents_.at(first_operand(node)));
      tangents_[node.results[0]] = builder.call(node.op, "", node.results[0]->type, same.arguments);
    } else if (const auto traced =
                   differentiate(store_, node, tangents_, for_any_overload(derive_))) {
      skip_zeros(builder, traced->nodes);
      for (std::size_t k = 0; k < node.results.size(); ++k) {
        if (node.results[k] != nullptr)
          builder.define(node.results[k], "aten.alias.default", {{"self", traced->results[k]}});
      }
    } else {
      refuse_at(node.origin,
                fmt::format("cannot trace the forward derivative of {}; {}", node.op, kAdvice));
    }
  }

  GraphStore& store_;
  const DeriveLayouts& derive_;
  std::int64_t depth_;
  Tangents tangents_;
  std::unordered_set<const Value*> written_bases_;
};

}  // namespace

void push_tangents(Model& model, const DeriveLayouts& derive) {
  for (Method& method : model.methods) {
    // The innermost goes first, and the next differentiates what that has added.
    std::set<std::int64_t, std::greater<>> depths;
    for_each_node(method.graph, [&](const Node& node) {
      if (const auto depth = depth_of(node)) depths.insert(*depth);
    });
    for (const std::int64_t depth : depths)
      TangentPusher(model.store, derive, depth).run(method.graph);
  }
}

}  // namespace ingot::compiler
