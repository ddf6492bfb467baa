#include "compiler/analysis/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/aten/schema.h"

namespace ingot::compiler {
namespace {

using ValueSet = std::unordered_set<const Value*>;

/// True of `empty` and its kin, and of views of what they give.
bool gives_undefined_contents(const Node& node, const ValueSet& undefined) {
  if (leaves_uninitialized(node.op)) return true;
  const Schema* schema = find_schema(node.op);
  if (schema == nullptr || schema->returns.empty()) return false;
  const Return& result = schema->returns.front();
  const bool is_view = schema->is_inplace_view || (!result.alias_set.empty() && !result.is_written);
  return is_view && std::ranges::any_of(operands_of(node), [&](const Value* operand) {
           return undefined.contains(operand);
         });
}

Node* make_snapshot(GraphStore& store, Value* value) {
  const Option contiguous{Option::Kind::kMemoryFormat, 0};
  return store.make_node("aten.clone.default", {{"self", value}, {"memory_format", contiguous}},
                         {store.make_value(value->name + ".probe", value->type)},
                         value->producer->origin);
}

}  // namespace

std::vector<Value*> probe_points(const Method& method) {
  std::vector<Value*> points;
  ValueSet undefined;
  for (const Node* node : method.graph.nodes) {
    if (gives_undefined_contents(*node, undefined)) {
      undefined.insert(node->results.begin(), node->results.end());
      continue;
    }
    std::ranges::copy_if(node->results, std::back_inserter(points),
                         [](const Value* result) { return result != nullptr && !result->scalar; });
  }
  return points;
}

void add_probes(Model& model, Method& method, std::span<Value* const> points) {
  Signature& signature = method.signature;
  Tree outputs{
      .kind = Tree::Kind::kRecord, .keys = {"result"}, .children = {signature.output_tree}};
  std::vector<Node*> nodes;
  auto point = points.begin();
  for (Node* node : method.graph.nodes) {
    nodes.push_back(node);
    for (; point != points.end() && (*point)->producer == node; ++point) {
      nodes.push_back(make_snapshot(model.store, *point));
      method.graph.outputs.push_back(nodes.back()->results.front());
      outputs.keys.push_back(fmt::format("probe_{}", point - points.begin()));
      outputs.children.push_back({.port = static_cast<int>(signature.outputs.size())});
      signature.outputs.push_back({.name = outputs.keys.back(), .type = (*point)->type});
    }
  }
  method.graph.nodes = std::move(nodes);
  signature.output_tree = std::move(outputs);
}

}  // namespace ingot::compiler
