// Merges linear layers of one input into a single wider product.
#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_set>

#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/passes/graph/layers.h"

namespace ingot::compiler {
namespace {

/// Whether a view only regroups the rows, as the decomposed dialect does around every product.
bool keeps_rows(const Node& view, const Value& source) {
  if (!is_aten(view, {"_unsafe_view", "reshape", "view"})) return false;
  const Shape& shape = view.results[0]->type.shape;
  return !shape.empty() && shape.back() == source.type.shape.back();
}

/// Arithmetic on a layer's result can be its epilogue, which merging would forfeit.
bool feeds_only_views(const Value& value, const Users& users) {
  const auto found = users.find(&value);
  return found != users.end() && std::ranges::all_of(found->second, [&](const Node* user) {
           if (user == nullptr || !is_view(*user)) return false;
           return !keeps_rows(*user, value) || feeds_only_views(*user->results[0], users);
         });
}

/// "attention.query_key_value.weight" for the weights of attention.query, .key and .value.
std::string joined_name(const std::vector<std::string>& names) {
  const std::string& first = names[0];
  std::size_t prefix = first.size(), suffix = first.size();
  for (const std::string& name : names) {
    const auto front = std::ranges::mismatch(first, name).in1 - first.begin();
    const auto back =
        std::mismatch(first.rbegin(), first.rend(), name.rbegin(), name.rend()).first -
        first.rbegin();
    prefix = std::min<std::size_t>(prefix, front);
    suffix = std::min<std::size_t>(suffix, back);
  }
  // Both are cut back to whole components.
  while (prefix > 0 && first[prefix - 1] != '.') --prefix;
  while (suffix > 0 && first[first.size() - suffix] != '.') --suffix;
  constexpr std::size_t kMaxParts = 3;
  std::string joined = first.substr(0, prefix);
  for (std::size_t i = 0; i < std::min(names.size(), kMaxParts); ++i) {
    const std::size_t end = std::max(prefix, names[i].size() - suffix);
    joined += (i > 0 ? "_" : "") + names[i].substr(prefix, end - prefix);
  }
  return joined + first.substr(first.size() - suffix);
}

Value* concatenate(GraphBuilder& builder, const std::vector<Value*>& parts, std::int64_t dim) {
  TensorType type = parts[0]->type;
  type.shape[dim] = 0;
  std::vector<std::string> names;
  for (const Value* part : parts) {
    type.shape[dim] += part->type.shape[dim];
    names.push_back(part->name);
  }
  return builder.call("aten.cat.default", joined_name(names), type,
                      {{"tensors", parts}, {"dim", integer(dim)}});
}

/// Null if no layer has a bias.
Value* concatenate_biases(GraphBuilder& builder, const std::vector<Layer>& group) {
  if (std::ranges::none_of(group, &Layer::bias)) return nullptr;
  std::vector<Value*> biases;
  for (const Layer& layer : group) {
    const std::string& weight = layer.weight->name;
    const std::string name = weight.substr(0, weight.rfind('.') + 1) + "bias";
    const TensorType type{layer.weight->type.dtype, {layer.channels()}};
    biases.push_back(layer.bias != nullptr ? layer.bias : builder.full(name, type, integer(0)));
  }
  return concatenate(builder, biases, 0);
}

/// Defines the results of all the layers as slices of one.
void emit_merged(GraphBuilder& builder, const std::vector<Layer>& group) {
  const Layer& first = group[0];
  std::vector<Value*> weights;
  std::vector<std::string> modules;
  for (const Layer& layer : group) {
    weights.push_back(layer.weight);
    modules.push_back(layer.node->origin.module);
  }
  if (std::ranges::count(modules, modules[0]) != std::ssize(modules)) {
    builder.origin.module = joined_name(modules);
  }
  const std::int64_t output_dim = first.kind == Layer::Kind::kLinear ? 0 : 1;
  Value* weight = concatenate(builder, weights, output_dim);
  Value* bias = concatenate_biases(builder, group);
  TensorType type = first.result()->type;
  type.shape.back() = weight->type.shape[output_dim];
  Value* merged = builder.store.make_value(first.result()->name, type);
  emit_layer(builder, first, weight, bias, merged);

  Sym start;
  for (const Layer& layer : group) {
    const Sym end = start + layer.channels();
    builder.origin = layer.node->origin;
    builder.define(layer.result(), "aten.slice.Tensor",
                   {{"self", merged},
                    {"dim", integer(layer.channel_dim)},
                    {"start", integer(start)},
                    {"end", integer(end)}});
    start = end;
  }
}

void merge_in(GraphStore& store, Graph& graph, const Constants& constants, const Users& users,
              const PrecisionPolicy& policy) {
  std::map<std::tuple<const Value*, Layer::Kind, Precision>, std::vector<Layer>> groups;
  std::unordered_map<const Node*, const std::vector<Layer>*> group_of;
  bool can_merge = false;
  for (const Node* node : graph.nodes) {
    for (Graph* region : regions_of(*node)) merge_in(store, *region, constants, users, policy);
    const std::optional<Layer> layer = match_layer(*node, constants);
    if (!layer || (layer->kind != Layer::Kind::kLinear && layer->kind != Layer::Kind::kMatmul)) {
      continue;
    }
    if (constants.contains(layer->input) || !feeds_only_views(*layer->result(), users)) continue;
    std::vector<Layer>& group =
        groups[{layer->input, layer->kind, precision_of(policy, *layer->weight)}];
    group.push_back(*layer);
    group_of[node] = &group;
    can_merge |= group.size() > 1;
  }
  if (!can_merge) return;

  // The merged layer takes the place of the first, so the weights of all must be ready by then.
  std::vector<Node*> nodes = std::exchange(graph.nodes, {});
  std::ranges::stable_partition(nodes, [&](Node* node) { return is_constant(*node, constants); });
  for (Node* node : nodes) {
    const auto found = group_of.find(node);
    if (found == group_of.end() || found->second->size() == 1) {
      graph.nodes.push_back(node);
    } else if (found->second->front().node == node) {
      GraphBuilder builder{store, graph.nodes, node->origin};
      emit_merged(builder, *found->second);
    }
  }
}

}  // namespace

void merge_projections(Model& model, const PrecisionPolicy& policy) {
  for (Method& method : model.methods) {
    merge_in(model.store, method.graph, find_constants(model, method), users_in(method), policy);
  }
}

}  // namespace ingot::compiler
